import { createInterface } from "node:readline";
import { CommandError } from "./exit.ts";

/** Asks the person at the terminal. Anything but a yes is a no. */
export async function agrees(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  return /^y(es)?$/i.test(answer.trim());
}

/** Resolves if the person at the terminal agrees to `deed`. With nobody there it fails, naming the flags to pass. */
export async function confirmed(deed: string, flags: string): Promise<void> {
  if (!process.stdin.isTTY) throw new CommandError(`this would ${deed}: to go ahead, pass ${flags}`, "usage");
  if (!(await agrees(`This will ${deed}. Go ahead?`))) throw new CommandError("nothing was changed");
}
