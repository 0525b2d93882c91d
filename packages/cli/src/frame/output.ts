import { jsonLine, safeText } from "@agentbus/protocol";
import { CommandError } from "./exit.ts";

export { jsonLine, safeText };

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
