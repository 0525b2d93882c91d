import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { timeOrderedId } from "@agentbus/protocol";
import type { HookAnswer, HookEvent } from "./hook-wire.ts";

/** Gives nothing for a conversation that is another bridge's. `gone` aborts when the hook has. */
export type AnswerHook = (event: HookEvent, gone: AbortSignal) => Promise<HookAnswer | undefined>;

/** Listens for the host's hooks in a folder that only this user can enter, which becomes the working directory. */
export async function serveHooks(folder: string, answer: AnswerHook): Promise<() => void> {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  process.chdir(folder);
  const server = createServer((socket) => {
    const gone = new AbortController();
    socket.on("close", () => gone.abort());
    const lines = createInterface({ input: socket }).on("error", () => {});
    lines.once("line", async (line) => {
      // With the hub down there is nothing to say, and the host goes on.
      const reply = await (async () => answer(JSON.parse(line), gone.signal))().catch(() => ({}));
      socket.end(reply ? `${JSON.stringify(reply)}\n` : "");
    });
  });
  await once(server.listen(`${timeOrderedId(Date.now())}.sock`), "listening");
  return () => void server.close();
}
