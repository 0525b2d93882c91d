import { errorMessage, quote } from "@agentbus/protocol";
import { Agent, request } from "undici";
import { z } from "zod";
import type { BrokerContext } from "../backend.ts";
import { type BrokerUrl, parseBrokerUrl } from "../broker/address.ts";
import { CALL_DEADLINE } from "../broker/health.ts";
import { BrokerRefused, type DataLossRisk, refuseDataLoss } from "../broker/start-checks.ts";
import { MAILBOX_KINDS, type Mailbox, mailbox } from "../mailbox.ts";
import { readTlsFiles } from "../tls-settings.ts";
import type { Connector } from "./connector.ts";

const policyList = z.array(
  z.object({
    name: z.string(),
    pattern: z.string(),
    "apply-to": z.string(),
    priority: z.number(),
    definition: z.record(z.string(), z.unknown()),
  }),
);

type Policy = z.output<typeof policyList>[number];
type Kind = "quorum_queues" | "classic_queues" | "streams";

const QUEUE_LIMITS = ["message-ttl", "expires", "max-length", "max-length-bytes"];
const LOSSY_KEYS: Record<Kind, string[]> = {
  quorum_queues: [...QUEUE_LIMITS, "delivery-limit"],
  classic_queues: QUEUE_LIMITS,
  streams: ["max-age", "max-length-bytes"],
};

function matches(pattern: string, queue: string): boolean {
  try {
    return new RegExp(pattern).test(queue);
  } catch {
    // The broker's dialect is wider than JavaScript's, and what cannot be judged is taken to apply.
    return true;
  }
}

/** Only the policy of the highest priority applies. Among equals the broker picks any. */
function applying(policies: readonly Policy[], queue: string, kind: Kind): Policy[] {
  const matching = policies.filter(
    (policy) => ["all", "queues", kind].includes(policy["apply-to"]) && matches(policy.pattern, queue),
  );
  const highest = Math.max(...matching.map(({ priority }) => priority));
  return matching.filter(({ priority }) => priority === highest);
}

function lossyKeys({ definition }: Policy, kind: Kind): string[] {
  // A full queue that refuses a publish fails the send, which loses nothing.
  const refusesWhenFull = kind !== "streams" && definition.overflow === "reject-publish";
  return LOSSY_KEYS[kind].filter((key) => {
    if (key === "delivery-limit") return Number(definition[key]) >= 0;
    return key in definition && !(refusesWhenFull && key.startsWith("max-length"));
  });
}

/** What only the management plugin can tell: policies, and the size of the cluster. */
export class Management {
  private constructor(
    private readonly context: BrokerContext,
    private readonly connector: Connector,
    private readonly api: BrokerUrl,
  ) {}

  static from(context: BrokerContext, connector: Connector): Management | undefined {
    const url = context.settings.rabbitmq.management_url;
    if (!url) return undefined;
    return new Management(context, connector, parseBrokerUrl(url, "rabbitmq.management_url", ["http", "https"]));
  }

  /** Judges the queues that exist, and one of each kind that each tenant may come to have. */
  async refuseLossyPolicies(tenants: readonly string[], existing: readonly Mailbox[]): Promise<void> {
    const { topology, nodes, broker } = this.connector;
    const vhost = nodes[0].url.pathname.slice(1).replaceAll("/", "%2F") || "%2F";
    const lists = await Promise.all(
      ["policies", "operator-policies"].map((path) => this.#policies(`${path}/${vhost}`)),
    );
    const kind: Kind = `${this.context.settings.rabbitmq.queue_type}_queues`;
    const allTenants = [...new Set(["default", ...tenants])];
    const future = allTenants.flatMap((tenant) => MAILBOX_KINDS.map((each) => mailbox(tenant, each, "agent")));
    const queues: [string, Kind][] = [
      ...[...existing, ...future].map((target): [string, Kind] => [
        topology.queue(target),
        target.kind === "dead" ? "quorum_queues" : kind,
      ]),
      ...allTenants.map((tenant): [string, Kind] => [topology.stream(tenant, "0"), "streams"]),
    ];
    const risks = new Map<string, DataLossRisk>();
    for (const [queue, queueKind] of queues) {
      for (const policy of lists.flatMap((policies) => applying(policies, queue, queueKind))) {
        for (const name of lossyKeys(policy, queueKind)) {
          const problem = `the policy ${quote(policy.name)} sets ${name} on queues such as ${queue}`;
          risks.set(`${policy.name} ${name}`, { name, problem, remedy: "leave this hub's queues out of its pattern" });
        }
      }
    }
    refuseDataLoss(this.context, broker, [...risks.values()]);
  }

  /** Unknown unless the user has the `monitoring` tag. */
  async clusterSize(): Promise<number | undefined> {
    const { body } = await this.#get("nodes?columns=name");
    return Array.isArray(body) ? body.length : undefined;
  }

  async #policies(path: string): Promise<Policy[]> {
    const { status, body } = await this.#get(path);
    const policies = policyList.safeParse(body);
    if (policies.success) return policies.data;
    throw new BrokerRefused(
      `rabbitmq.management_url (${this.api.address}) answered ${status} and no list for api/${path}: ` +
        "give the address of the management plugin, and a user with the policymaker tag",
    );
  }

  async #get(path: string): Promise<{ status: number; body?: unknown }> {
    const { username = "guest", password = "guest" } = this.api.username ? this.api : this.connector.nodes[0];
    const dispatcher = new Agent({ connect: readTlsFiles(this.context.settings.rabbitmq.tls) });
    try {
      const { statusCode: status, body } = await request(`${this.api.address.replace(/\/$/, "")}/api/${path}`, {
        dispatcher,
        headers: { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}` },
        signal: AbortSignal.timeout(CALL_DEADLINE),
      });
      return { status, body: await body.json().catch(() => undefined) };
    } catch (error) {
      throw this.connector.explain(new Error(`its management API at ${this.api.address}: ${errorMessage(error)}`));
    } finally {
      await dispatcher.destroy();
    }
  }
}
