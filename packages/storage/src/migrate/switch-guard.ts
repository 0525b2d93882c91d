import { errorMessage, quote } from "@agentbus/protocol";
import { acceptsDataLoss } from "../broker/start-checks.ts";
import type { BusLog } from "../bus-log.ts";
import type { HomeLogs, StorageOptions } from "../home-logs.ts";
import { isBroker } from "../resolver.ts";
import type { Backend } from "../settings.ts";
import {
  backendsWithLeftovers,
  type CurrentBackend,
  currentBackend,
  noteCurrent,
  noteNoLeftovers,
} from "./backend-record.ts";
import { dropMailboxes, unreadIn } from "./mailboxes.ts";

/** Starting on the chosen backend would leave unread mail behind on the last one. */
export class MailWouldBeStranded extends Error {
  override readonly name = "MailWouldBeStranded";
}

/** The name under `accept_data_loss` by which an operator gives up a backend's unread mail. */
export const abandonName = (backend: Backend): string => `unread_on_${backend}`;

/** Whether the hub's mail is at a broker under an id that the hub no longer has. */
export function isRenamed({ backend, hubId }: CurrentBackend, options: StorageOptions): boolean {
  return isBroker(backend) && hubId !== options.hubId;
}

export function renameRemedy({ hubId }: CurrentBackend): string {
  return (
    `set AGENT_BUS_HUB_ID=${hubId} again. To rename the hub, run \`agentbus migrate --to embedded\` under that id, ` +
    "and migrate back under the new one"
  );
}

function switchRemedy(last: Backend, chosen: Backend): string {
  const move =
    chosen === "memory" ? "give the memory backend a home of its own" : `run \`agentbus migrate --to ${chosen}\``;
  return `${move}, or set AGENT_BUS_LOG_BACKEND=${last} to stay`;
}

/** Throws unless the hub's last log is the chosen one, holds nothing unread, or is given up by name. */
export async function refuseStranding(logs: HomeLogs, chosen: Backend): Promise<void> {
  const { settings, hubId, warn } = logs.options;
  const current = await currentBackend(logs.state);
  if (!current) return;
  const { backend, empty } = current;
  const renamed = isRenamed(current, logs.options);
  if (backend === chosen && !renamed) return;
  const [last, next] = renamed
    ? [`${backend} as ${quote(current.hubId)}`, `${chosen} as ${quote(hubId)}`]
    : [backend, chosen];
  if (acceptsDataLoss(settings, abandonName(backend))) {
    warn(`the hub leaves ${last} for ${next} without its unread messages, as accept_data_loss allows`);
    return;
  }
  const remedies =
    `${renamed ? renameRemedy(current) : switchRemedy(backend, chosen)}. ` +
    `To start without them, list "${abandonName(backend)}" under accept_data_loss`;
  const count = (): Promise<number> =>
    logs
      .using(backend, async (log) => unreadIn(log), current.hubId)
      .catch((error) => {
        throw new MailWouldBeStranded(
          `this hub last ran on ${last}, which may hold unread messages and cannot be opened: ${errorMessage(error)}. ` +
            `Once it can be, ${remedies}`,
        );
      });
  const unread = empty ? 0 : await count();
  if (unread > 0) {
    const messages = unread === 1 ? "1 unread message" : `${unread} unread messages`;
    throw new MailWouldBeStranded(`this hub last ran on ${last}, which holds ${messages}: ${remedies}`);
  }
  if (chosen !== "memory")
    warn(`the hub moves from ${last} to ${next}; nothing was unread, and the journal starts anew`);
}

/** Makes an open log the home's current one. */
export async function adopt({ state, options: { hubId } }: HomeLogs, backend: Backend, log: BusLog): Promise<void> {
  const current = await currentBackend(state);
  // Writing nothing lets a hub start on a full disk.
  if (current?.backend === backend && current.hubId === hubId && !current.empty) return;
  if ((await backendsWithLeftovers(state)).includes(backend)) await dropMailboxes(log);
  await state.write([noteCurrent({ backend, hubId }), noteNoLeftovers(backend)]);
}

/** Closes the current log, and notes it if a broker is left with nothing unread. */
export async function release({ state, options: { hubId } }: HomeLogs, backend: Backend, log: BusLog): Promise<void> {
  const wasEmpty = isBroker(backend) && log.outage === undefined && unreadIn(log) === 0;
  await log.close();
  if (wasEmpty && unreadIn(log) === 0) await state.write([noteCurrent({ backend, hubId, empty: true })]);
}
