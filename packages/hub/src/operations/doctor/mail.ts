import type { Parts } from "@agentbus/core";
import { DEFAULT_TENANT, type Finding, HOUR, MINUTE, quote, SECOND } from "@agentbus/protocol";
import type { Backlog, Holding } from "../backlog.ts";
import { failure, fine, warning } from "./findings.ts";

const STUCK_AFTER_MS = HOUR;
const NEARLY_FULL = 0.8;
const LISTED = 10;
const AGES_WAIT_MS = 20 * SECOND;

const tenantFlag = (tenant: string): string => (tenant === DEFAULT_TENANT ? "" : ` --tenant ${tenant}`);

function remedyFor({ roster }: Parts, { tenant, name, kind }: Holding["mailbox"]): string {
  const agent = { tenant, agent: name };
  const presence = roster.presenceOf(agent);
  const drain = `agentbus receive --as ${name}${tenantFlag(tenant)}`;
  if (presence === "online") return "it is online but acknowledges nothing: it must pass each cursor back as since";
  if (presence === "offline")
    return `start it${kind === "topic" ? " or unsubscribe it" : ""}, or take its mail with: ${drain}`;
  const [meant] = roster.suggestionsFor(agent);
  const guess = meant === undefined ? "" : ` (was ${quote(meant)} meant?)`;
  return `no agent has ever had this name${guess}: correct the sender, and take the mail with: ${drain}`;
}

export async function checkMailboxes(parts: Parts, backlog: Backlog, tenant: string): Promise<Finding[]> {
  const { clock, limits } = parts.context;
  const times = await backlog.headTimes(tenant, AGES_WAIT_MS);
  const now = clock.now();
  const holding = backlog.of(tenant).map((each) => ({ ...each, age: now - (times?.get(each.mailbox.key) ?? now) }));
  const stuck = holding
    .filter(({ mailbox: { kind, name }, depth, age }) => {
      if (depth >= NEARLY_FULL * limits.mailbox_messages) return true;
      // Topic mail that piles up for a subscriber who is away has nobody waiting on it.
      return (
        age >= STUCK_AFTER_MS && (kind === "direct" || parts.roster.presenceOf({ tenant, agent: name }) === "online")
      );
    })
    .sort((left, right) => right.depth - left.depth || right.age - left.age);
  const findings = stuck.slice(0, LISTED).map(({ mailbox, depth, age }) => {
    const isFull = depth >= limits.mailbox_messages;
    const held = `${depth} unread of ${limits.mailbox_messages} allowed, the oldest for ${Math.floor(age / MINUTE)} min`;
    const message = `the ${mailbox.kind} mailbox of ${quote(mailbox.name)} is ${isFull ? "full" : "stuck"}: ${held}`;
    return (isFull ? failure : warning)("mailboxes", message, remedyFor(parts, mailbox));
  });
  if (stuck.length > LISTED) {
    const fix = `list them with: agentbus call stats${tenantFlag(tenant)}`;
    findings.push(warning("mailboxes", `${stuck.length - LISTED} more mailboxes are stuck`, fix));
  }
  if (!times)
    findings.push(warning("mailboxes", "the backend gave no ages", "run this again once the backend answers"));
  const unread = holding.reduce((sum, { depth }) => sum + depth, 0);
  return findings.length > 0 ? findings : [fine("mailboxes", `${unread} unread, none stuck`)];
}

export function checkDeadLetters({ deadLetters }: Parts, tenant: string): Finding {
  const counts = Object.entries(deadLetters.countsOf(tenant));
  if (counts.length === 0) return fine("dead letters", "none");
  const fix = `read them with: agentbus dlq list${tenantFlag(tenant)}, then redrive or discard them`;
  return warning("dead letters", counts.map(([reason, count]) => `${count} ${reason}`).join(", "), fix);
}
