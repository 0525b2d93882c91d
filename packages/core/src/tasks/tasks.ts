import type { TaskAction } from "@agentbus/protocol";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { purgeTasks, redriveFailedTasks } from "./aftermath.ts";
import { Board } from "./board.ts";
import { claimHandler } from "./claim.ts";
import { Dispatch } from "./dispatch.ts";
import { listingHandlers } from "./listing.ts";
import { oversightHandlers } from "./oversight.ts";
import { Remote } from "./remote.ts";
import { settleHandlers } from "./settle.ts";

export interface Tasks {
  readonly handlers: Handlers<TaskAction>;
  /** The unfinished tasks of each tenant. */
  readonly open: Pick<Board["open"], "tenants" | "of">;
  /** Begins the work that no caller asks for. Call it once every router is in place. */
  start(): void;
  stop(): Promise<void>;
}

/** Builds the task system, and its memory from storage. */
export async function loadTasks(parts: Parts): Promise<Tasks> {
  const board = new Board(parts);
  const dispatch = new Dispatch(parts, board);
  const remote = new Remote(parts, board, dispatch);
  await board.load();
  redriveFailedTasks(parts, board);
  parts.reaper.add("watching tasks", () => board.open.timetable.run());
  parts.reaper.add("forgetting workers", () => board.open.workers.forgetInactive());
  parts.reaper.add("purging tasks", () => purgeTasks(parts, board));
  return {
    handlers: {
      ...oversightHandlers(parts, board, dispatch),
      ...claimHandler(parts, board),
      ...settleHandlers(parts, board),
      ...listingHandlers(parts, board),
    },
    open: board.open,
    start() {
      board.start();
      void board.outbox.catchUp();
      remote.start();
    },
    async stop() {
      await remote.stop();
      await board.stop();
    },
  };
}
