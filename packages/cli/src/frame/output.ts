import { stringify, UNSEEN } from "@agentbus/protocol";
import { CommandError } from "./exit.ts";

const SHORT_ESCAPES: Record<string, string> = { "\n": "\\n", "\r": "\\r", "\t": "\\t" };

const escapeUnit = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Users' text as one line that a terminal only shows. */
export function safeText(text: string): string {
  // Each half of a surrogate pair gets an escape of its own, as JSON wants.
  return text.replace(UNSEEN, (found) => SHORT_ESCAPES[found] ?? found.split("").map(escapeUnit).join(""));
}

/** One line of JSON that is as safe, with the same value. */
export function jsonLine(value: unknown): string {
  // In JSON these can stand unescaped only between tokens, where a payload keeps its sender's layout.
  return safeText(stringify(value).replace(/[\n\r\t][\n\r\t ]*/g, ""));
}

function write(stream: NodeJS.WriteStream, line: string, done?: (error?: Error | null) => void): void {
  if (stream.listenerCount("error") === 0) stream.on("error", () => {});
  stream.write(`${line}\n`, done);
}

/**
 * Writes a line to standard output, and resolves once the system has taken it. Pass users' text through `safeText`
 * first. If the reader has gone, it rejects with an error that ends the command quietly.
 */
export function print(line: string): Promise<void> {
  return new Promise((resolve, reject) => {
    write(process.stdout, line, (error) => {
      if (!error) return resolve();
      const exit = (error as NodeJS.ErrnoException).code === "EPIPE" ? "outputClosed" : "failed";
      reject(new CommandError(`cannot write the output: ${error.message}`, exit));
    });
  });
}

/** Tells the user something on standard error, apart from the output that a script reads. */
export function note(text: string): void {
  write(process.stderr, safeText(text));
}

/** Prints a reply: as JSON under `--json`, else as `readable` words it. */
export async function show({ json }: { json?: boolean }, reply: object, readable: () => string): Promise<void> {
  const text = json ? jsonLine(reply) : readable();
  if (text) await print(text);
}
