import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Job } from "@agentbus/client";
import { KIB, MIB, quote, type RawJson, SECOND, stringify, type Task } from "@agentbus/protocol";
import { rawJson } from "./input.ts";

const KILL_AFTER_MS = 5 * SECOND;
/** No hub takes a larger result unless told to, so a program that prints more is stopped. */
const MOST_OUTPUT_BYTES = 8 * MIB;
const LOG_CHARACTERS = 4 * KIB;
const HAS_GROUPS = process.platform !== "win32";

export interface Program {
  readonly command: string;
  readonly args: readonly string[];
  /** Whether it reads the task as JSON, or only its instruction. */
  readonly input: "json" | "text";
}

/** The program could not be started, which is no fault of the task. */
export class CannotStart extends Error {}

/** Signals the program and whatever it has started. */
function signalAll(child: ChildProcess, signal: NodeJS.Signals): void {
  try {
    if (child.pid !== undefined) process.kill(HAS_GROUPS ? -child.pid : child.pid, signal);
  } catch {
    // They have all gone already.
  }
}

/** Streams standard error to the live log a line at a time. The result gives its end. */
function followLog(stream: NodeJS.ReadableStream, job: Job): () => string {
  let [partial, tail] = ["", ""];
  stream.setEncoding("utf8");
  stream.on("data", (text: string) => {
    tail = (tail + text).slice(-LOG_CHARACTERS);
    const lines = (partial + text).split(/\r?\n/);
    partial = (lines.at(-1) as string).length > LOG_CHARACTERS ? "" : (lines.pop() as string);
    for (const line of lines) job.log(line.slice(0, LOG_CHARACTERS));
  });
  stream.on("end", () => partial && job.log(partial));
  return () => tail.trim();
}

/** A JSON object or array is passed on as JSON, and anything else as text. */
function outputOf(text: string): string | RawJson {
  try {
    if (/^\s*[[{]/.test(text)) return rawJson(text, "the output");
  } catch {
    // Prose may start with a bracket too.
  }
  return text.replace(/\r?\n$/, "");
}

/** Runs a program on one task, with no shell. Its standard output is the result, and any exit code but 0 a failure. */
export async function runProgram({ command, args, input }: Program, task: Task, job: Job): Promise<unknown> {
  const ids = { AGENT_BUS_TASK_ID: task.task_id, AGENT_BUS_ATTEMPT: String(task.attempt) };
  const child = spawn(command, args, { env: { ...process.env, ...ids }, detached: HAS_GROUPS });
  await once(child, "spawn").catch((error) => {
    throw new CannotStart(`cannot run ${quote(command)} (${error.code}): check its name and that it is executable`);
  });
  let killTimer: NodeJS.Timeout | undefined;
  const kill = (): void => {
    signalAll(child, "SIGKILL");
    // A daemon that it started has left the group, and could hold these open for ever.
    child.stdout.destroy();
    child.stderr.destroy();
  };
  const stop = (): void => {
    signalAll(child, "SIGTERM");
    killTimer ??= setTimeout(kill, KILL_AFTER_MS);
  };
  const chunks: Buffer[] = [];
  let bytes = 0;
  child.stdout.on("data", (chunk: Buffer) => {
    bytes += chunk.length;
    if (bytes <= MOST_OUTPUT_BYTES) chunks.push(chunk);
    else if (!killTimer) stop();
  });
  const log = followLog(child.stderr, job);
  // A program need not read its input.
  child.stdin.on("error", () => {}).end(input === "text" ? task.instruction : `${stringify(task)}\n`);
  if (job.signal.aborted) stop();
  job.signal.addEventListener("abort", stop);
  process.on("exit", kill);
  const [code, signal] = await once(child, "close");
  process.off("exit", kill);
  job.signal.removeEventListener("abort", stop);
  clearTimeout(killTimer);
  if (killTimer) kill();

  // A program that was stopped may exit with 0, having done half of the work.
  job.signal.throwIfAborted();
  if (bytes > MOST_OUTPUT_BYTES)
    throw new Error(`${command} printed over ${MOST_OUTPUT_BYTES} bytes: have it write a file`);
  if (code !== 0)
    throw new Error(`${command} ${signal ? `was ended by ${signal}` : `exited with ${code}`}${log() && `: ${log()}`}`);
  job.logs = log() || undefined;
  return outputOf(new TextDecoder().decode(Buffer.concat(chunks)));
}
