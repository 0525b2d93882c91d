import { BusError, hasEnded, RESERVED_SENDER, type Task, timeOrderedId } from "@agentbus/protocol";
import type { Parts } from "../parts.ts";
import type { Board } from "./board.ts";
import { rowWrite } from "./outbox.ts";
import type { TaskRecord } from "./record.ts";
import { taskRemoval } from "./store.ts";
import { restarted } from "./transitions.ts";

const PAGE = 500;

/** A redrive deletes the dead letter in one commit with an errand to start its task again. */
export function redriveFailedTasks({ context, redrive }: Parts, board: Board): void {
  board.outbox.restarter = async (key, letter, done) => {
    const outcome = await board
      .change(key, (record, now) => {
        return record.letter === letter ? { ...restarted(record, now, "pending"), stateWrites: [done] } : undefined;
      })
      .catch((error) => {
        if (!(error instanceof BusError) || error.code !== "not_found") throw error;
      });
    if (!outcome?.changed) await context.storage.commit({ stateWrites: [done] });
  };
  redrive.setRedriver("task_failed", ({ mailbox, msgGroup = "" }, content, delivery) => {
    const { payload }: { payload: { task: Task } } = JSON.parse(content);
    const row = board.outbox.row({
      kind: "restart",
      tenant: mailbox.tenant,
      id: payload.task.task_id,
      letter: msgGroup,
    });
    delivery.write(rowWrite(row));
    return () => board.outbox.run([row]);
  });
}

/** Deletes the tasks that ended long ago. One stays as long as its dead letter does, so that a redrive finds it. */
export async function purgeTasks({ context, deadLetters }: Parts, board: Board): Promise<void> {
  const { clock, retention, storage, events } = context;
  const cutoff = clock.now() - retention.tasks;
  if (cutoff <= 0) return;
  for await (const tenant of board.store.tenantsWithEnded()) {
    let letters: Set<string | undefined> | undefined;
    const isSpent = ({ state, updated, letter }: TaskRecord): boolean => {
      if (!hasEnded(state) || updated >= cutoff) return false;
      if (letter === undefined) return true;
      letters ??= new Set([...deadLetters.of(tenant).values()].map(({ msgGroup }) => msgGroup));
      return !letters.has(letter);
    };
    let count = 0;
    const purge = (seen: TaskRecord): Promise<void> =>
      board.inTurn(seen, async () => {
        const record = await board.record(seen);
        if (!record || !isSpent(record)) return;
        await storage.commit({ stateWrites: taskRemoval(record) });
        count++;
      });
    const page: TaskRecord[] = [];
    for await (const record of board.store.ended(tenant, timeOrderedId(cutoff))) {
      if (isSpent(record) && page.push(record) === PAGE) await Promise.all(page.splice(0).map(purge));
    }
    await Promise.all(page.map(purge));
    if (count > 0) events.emit("tasks_removed", { tenant, by: RESERVED_SENDER, how: "age", count });
  }
}
