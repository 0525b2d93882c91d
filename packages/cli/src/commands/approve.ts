import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import type { Run } from "../frame/group.ts";
import { note, show } from "../frame/output.ts";
import { taskLine, taskTable } from "../frame/tasks.ts";

export function deciding(action: "approve" | "deny"): Run {
  return command({
    args: ["[TASK]"],
    about: "Without TASK, it lists the tasks that wait for a decision. It needs an operator's token.",
    flags: { reason: { value: "TEXT", help: "Recorded with the decision" }, ...CALL_FLAGS },
    examples: [`agentbus ${action}`, `agentbus ${action} $TASK --reason "Checked with the owner"`],
    async run(flags, [id]) {
      const bus = clientFor(flags);
      if (id !== undefined) {
        const reply = await bus.call(action, { id, reason: flags.reason });
        return show(flags, reply, () => taskLine(reply.task));
      }
      const reply = await bus.call("list_approvals", {});
      const tasks = reply.approvals.map(({ task }) => task);
      await show(flags, reply, () => taskTable(tasks, "No task waits for a decision."));
      if (reply.next && !flags.json) note("There are more: agentbus task list --state held --limit 1000");
    },
  });
}

export const run = deciding("approve");
