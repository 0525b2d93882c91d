import type { Job } from "@agentbus/client";
import { quote, type Task } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CONNECTION_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, type FlagType, wholeNumber } from "../frame/flags.ts";
import { note } from "../frame/output.ts";
import { stopSignal } from "../frame/signals.ts";
import { clipped } from "../frame/table.ts";
import { CannotStart, type Program, runProgram } from "../frame/task-program.ts";

const inputFormat: FlagType<Program["input"]> = {
  expected: "json or text",
  parse: (text) => (text === "json" || text === "text" ? text : undefined),
};

function report({ task_id }: Task, after: Task | undefined): void {
  const { outcome = "taken away", error } = after?.attempts?.at(-1) ?? {};
  note(`${task_id} ${outcome}${error ? `: ${error}` : ""}`);
}

export const run = command({
  args: ["PATTERN", "COMMAND..."],
  about:
    "Write -- before COMMAND. It runs once for each task, with no shell, and reads the task from standard input.\n" +
    "Its standard output is the result, its standard error the live log, and any exit code but 0 fails the attempt.",
  flags: {
    concurrency: { value: "N", type: wholeNumber, help: "How many run at once (default: 1)" },
    input: {
      value: "FORMAT",
      type: inputFormat,
      help: "json gives the whole task, text only its instruction (default: json)",
    },
    lease: {
      value: "TIME",
      type: duration,
      help: "How long after this worker dies its task goes to another (default: 1m)",
    },
    ...CONNECTION_FLAGS,
  },
  examples: [
    "agentbus work --as reviewer '*.*.cluster.*.review.pending' --input text -- claude -p",
    "agentbus work --as builder 'swarm.dev.>' --concurrency 4 -- ./build.sh",
  ],
  async run(flags, [topic = "", name = "", ...args]) {
    const program = { command: name, args, input: flags.input ?? "json" };
    const bus = clientFor(flags, { transport: "stream" });
    const broken = new AbortController();
    const handler = (task: Task, job: Job): Promise<unknown> => {
      note(`${task.task_id} started: ${clipped(task.instruction)}`);
      return runProgram(program, task, job).catch((error) => {
        // Ending the work gives the task back, where failing it would spend every task's attempts in turn.
        if (error instanceof CannotStart) broken.abort(new CommandError(error.message, "usage"));
        throw error;
      });
    };
    process.setMaxListeners(0);
    try {
      await bus.call("whoami", {});
      note(`Claiming ${quote(topic)}. Ctrl-C gives the tasks in hand back.`);
      const signal = AbortSignal.any([stopSignal(), broken.signal]);
      await bus.work(handler, {
        topic,
        concurrency: flags.concurrency,
        leaseMs: flags.lease,
        signal,
        onSettled: report,
      });
      broken.signal.throwIfAborted();
    } finally {
      await bus.close();
    }
  },
});
