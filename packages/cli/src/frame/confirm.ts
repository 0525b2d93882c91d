import { createInterface } from "node:readline";
import { CommandError } from "./exit.ts";

/** Resolves if the person at the terminal agrees to `deed`. With nobody there it fails, naming the flags to pass. */
export async function confirmed(deed: string, flags: string): Promise<void> {
  if (!process.stdin.isTTY) throw new CommandError(`this would ${deed}: to go ahead, pass ${flags}`, "usage");
  process.stderr.write(`This will ${deed}. Go ahead? [y/N] `);
  const lines = createInterface({ input: process.stdin });
  const { value: answer = "" } = await lines[Symbol.asyncIterator]().next();
  lines.close();
  if (!/^y(es)?$/i.test(answer.trim())) throw new CommandError("nothing was changed");
}
