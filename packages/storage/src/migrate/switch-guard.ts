import { errorMessage } from "@agentbus/protocol";
import type { BusLog } from "../bus-log.ts";
import type { HomeLogs } from "../home-logs.ts";
import { isBroker } from "../resolver.ts";
import type { Backend } from "../settings.ts";
import {
  abandonName,
  backendsWithLeftovers,
  currentBackend,
  dropMailboxes,
  isAbandoned,
  noteCurrent,
  noteNoLeftovers,
  unreadIn,
} from "./backend-record.ts";

/** Starting on the chosen backend would leave unread mail behind on the last one. */
export class MailWouldBeStranded extends Error {
  override readonly name = "MailWouldBeStranded";
}

/** Throws unless the home's last backend is the chosen one, holds nothing unread, or is given up by name. */
export async function refuseStranding(logs: HomeLogs, chosen: Backend): Promise<void> {
  const { settings, warn } = logs.options;
  const { backend: last = chosen, empty } = (await currentBackend(logs.state)) ?? {};
  if (last === chosen) return;
  if (isAbandoned(settings, last)) {
    warn(`the hub leaves ${last} for ${chosen} without its unread messages, as accept_data_loss allows`);
    return;
  }
  const move =
    chosen === "memory" ? "give the memory backend a home of its own" : `run \`agentbus migrate --to ${chosen}\``;
  const remedies =
    `${move}, or set AGENT_BUS_LOG_BACKEND=${last} to stay. ` +
    `To start without them, list "${abandonName(last)}" under accept_data_loss`;
  const count = (): Promise<number> =>
    logs
      .using(last, async (log) => unreadIn(log))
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
    warn(`the hub moves from ${last} to ${chosen}; nothing was unread, and the journal starts anew`);
}

/** Makes an open log the home's current one. */
export async function adopt({ state }: HomeLogs, backend: Backend, log: BusLog): Promise<void> {
  const current = await currentBackend(state);
  // Writing nothing lets a hub start on a full disk.
  if (current?.backend === backend && !current.empty) return;
  if ((await backendsWithLeftovers(state)).includes(backend)) await dropMailboxes(log);
  await state.write([noteCurrent({ backend }), noteNoLeftovers(backend)]);
}

/** Closes the current log, and notes it if a broker is left with nothing unread. */
export async function release({ state }: HomeLogs, backend: Backend, log: BusLog): Promise<void> {
  const wasEmpty = isBroker(backend) && log.outage === undefined && unreadIn(log) === 0;
  await log.close();
  if (wasEmpty && unreadIn(log) === 0) await state.write([noteCurrent({ backend, empty: true })]);
}
