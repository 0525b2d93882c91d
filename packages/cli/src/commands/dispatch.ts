import type { Priority } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, wholeNumber } from "../frame/flags.ts";
import { rawJson, textOrInput } from "../frame/input.ts";
import { note, show } from "../frame/output.ts";
import { forOutput, outputText } from "../frame/tasks.ts";

export const run = command({
  args: ["[OBJECTIVE]"],
  about:
    "Prints the task's id. Without OBJECTIVE, the text is standard input.\n" +
    "With --wait it prints the task's output instead, and exits with 1 if the task fails or is cancelled.",
  flags: {
    topic: {
      value: "TOPIC",
      help: "root.domain.zone.entity.aspect.pending (default: swarm.fleet.cluster.any.KIND.pending)",
    },
    kind: { value: "KIND", help: "One word for the default topic (default: develop)" },
    priority: { value: "LEVEL", help: "low, normal, high or critical (default: normal)" },
    context: { value: "JSON", help: "Any JSON that the worker needs" },
    constraint: { value: "TEXT", multiple: true, help: "A rule that the work must keep to" },
    artifact: { value: "PATH", multiple: true, help: "A path or link to work on" },
    parent: { value: "ID", help: "The task that this is a part of" },
    ticket: { value: "ID", help: "The ticket (default: the parent's, else the task's id)" },
    trace: { value: "ID", help: "The trace (default: the parent's, else the task's id)" },
    "claim-within": { value: "TIME", type: duration, help: "When it counts as overdue (default: 1h)" },
    attempts: { value: "N", type: wholeNumber, help: "How often it may be tried (default: 3)" },
    hub: { value: "HUB", help: "Run it at this linked hub, which needs --scope commons" },
    scope: { value: "SCOPE", help: "commons lets it leave this hub (default: private)" },
    key: { value: "KEY", help: "An idempotency key: running the command again with it adds nothing" },
    wait: { help: "Wait until the task ends" },
    timeout: { value: "TIME", type: duration, help: "Wait, but no longer than this; the task goes on" },
    ...CALL_FLAGS,
  },
  examples: [
    'agentbus dispatch --kind review --wait "Review the parser"',
    "agentbus dispatch --topic swarm.dev.sandbox.coder.fix.pending --priority high < bug.md",
  ],
  async run(flags, [text]) {
    const { topic, kind, context, parent, hub, timeout, "claim-within": within } = flags;
    if (within !== undefined && flags.key !== undefined) {
      throw new CommandError("--claim-within gives a new time on each run, so --key would conflict: keep one", "usage");
    }
    const bus = clientFor(flags);
    const reply = await bus.dispatch({
      objective: await textOrInput(text, "there is no objective: give OBJECTIVE or standard input"),
      topic,
      kind,
      priority: flags.priority as Priority | undefined,
      context: context && rawJson(context, "--context"),
      constraints: flags.constraint,
      artifacts: flags.artifact,
      parent,
      ticket_id: flags.ticket,
      trace_id: flags.trace,
      claim_by: within === undefined ? undefined : new Date(Date.now() + within).toISOString(),
      max_attempts: flags.attempts,
      hub,
      scope: flags.scope as "private" | "commons" | undefined,
      idempotency_key: flags.key,
    });
    const { task_id, state } = reply.task;
    if (!flags.json && state === "held") note(`It waits for an operator: agentbus approve ${task_id}`);
    else if (!flags.json && state === "pending" && !reply.task.hub && reply.matching_workers === 0) {
      note(`No worker claims ${reply.task.topic} yet: ${task_id} waits for one.`);
    }
    if (!flags.wait && timeout === undefined) return show(flags, reply, () => task_id);

    const signal = timeout === undefined ? undefined : AbortSignal.timeout(Math.min(timeout, 2 ** 31 - 1));
    const task = await bus.outcome(task_id, { signal }).catch((error) => {
      if (!signal?.aborted) throw error;
      throw new CommandError(`the task has not ended yet: see agentbus task show ${task_id}`, "timedOut");
    });
    await show(flags, { ...reply, task }, () => forOutput(outputText(task) ?? ""));
    if (task.state !== "done") throw new CommandError(`the task ${task_id} ended as ${task.state}: ${task.error}`);
  },
});
