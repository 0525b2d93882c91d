import { agentHandlers } from "./agents/handlers.ts";
import { audited } from "./audit/audited.ts";
import { auditHandler } from "./audit/handlers.ts";
import type { Context } from "./context.ts";
import { deadLetterHandlers } from "./dead-letters/handlers.ts";
import { CoreDoors, type Doors, type Handlers } from "./door.ts";
import { lockHandlers } from "./locks/handlers.ts";
import { historyHandler } from "./mail/history.ts";
import { lookUpHandlers } from "./mail/look-up.ts";
import { peekHandler } from "./mail/peek.ts";
import { receiveHandlers } from "./mail/receive.ts";
import { sendHandler } from "./mail/send.ts";
import { statsHandler } from "./mail/stats.ts";
import { loadParts, type Parts } from "./parts.ts";
import { loadTasks, type Tasks } from "./tasks/tasks.ts";
import { topicHandlers } from "./topics/handlers.ts";
import { trialHandler } from "./trials.ts";
import { scheduleUpkeep } from "./upkeep.ts";

function coreHandlers(parts: Parts, tasks: Tasks) {
  return {
    ...agentHandlers(parts),
    ...sendHandler(parts),
    ...receiveHandlers(parts),
    ...peekHandler(parts),
    ...lookUpHandlers(parts),
    ...historyHandler(parts),
    ...statsHandler(parts),
    ...topicHandlers(parts),
    ...tasks.handlers,
    ...lockHandlers(parts),
    ...deadLetterHandlers(parts),
    ...auditHandler(parts),
    ...trialHandler(parts),
  };
}

/** What the rest of the hub builds on the core's parts. */
export interface Extension {
  /** The handlers of every action that the core has none for. */
  readonly handlers: Omit<Handlers, keyof ReturnType<typeof coreHandlers>>;
  /** Runs when the core stops, once waits have been ended. */
  stop?(): Promise<void>;
}

export interface Core {
  readonly doors: Doors;
  readonly parts: Parts;
  /** Answers the calls that are waiting or under way, and saves what is unsaved. Storage stays open. */
  stop(): Promise<void>;
}

/** Starts the only writer of `context.storage`. */
export async function startCore(
  context: Context,
  extend: (parts: Parts, tasks: Tasks["open"]) => Promise<Extension>,
): Promise<Core> {
  const parts = await loadParts(context);
  const { roster, feed, waiters, reaper } = parts;
  const tasks = await loadTasks(parts);
  const own = coreHandlers(parts, tasks);
  const extension = await extend(parts, tasks.open);
  const handlers = audited({ ...own, ...extension.handlers }, parts.audit);
  const doors = new CoreDoors(handlers, { roster, feed, events: context.events });
  scheduleUpkeep(parts);
  reaper.start();
  tasks.start();
  return {
    doors,
    parts,
    async stop() {
      const idle = doors.close();
      waiters.stop();
      await Promise.all([idle, reaper.stop(), extension.stop?.()]);
      await tasks.stop();
      feed.stop();
      await parts.doubts.stop();
      await parts.audit.save();
      await roster.save().catch((error) => context.events.emit("fault", { during: "saving presence", error }));
    },
  };
}
