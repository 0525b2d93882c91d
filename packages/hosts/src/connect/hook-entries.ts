import { isDeepStrictEqual } from "node:util";
import type { JsonFile } from "./json-file.ts";

/** For each event, the handlers to run. All three hosts list them alike: `hooks.EVENT[].hooks[]`. */
export type HookEntries = Record<string, object[]>;

const OWN_COMMAND = /agentbus(\.js)?'? hook (claude|codex|gemini)\b/;

const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const handlersOf = (group: unknown): unknown[] => listOf((group as { hooks?: unknown } | null)?.hooks);
const isOwn = (handler: unknown): boolean =>
  OWN_COMMAND.test(String((handler as { command?: unknown } | null)?.command));

function removeOwn(file: JsonFile, event: string): void {
  for (const [index, group] of [...listOf(file.get(["hooks", event])).entries()].reverse()) {
    const handlers = handlersOf(group);
    if (!handlers.some(isOwn)) continue;
    if (handlers.every(isOwn)) file.remove(["hooks", event, index]);
    else {
      for (const [place, handler] of [...handlers.entries()].reverse()) {
        if (isOwn(handler)) file.remove(["hooks", event, index, "hooks", place]);
      }
    }
  }
}

/** Makes the bus's hooks in a file just these, and leaves the user's own as they are. */
export function setHooks(file: JsonFile, wanted: HookEntries): void {
  for (const event of new Set([...Object.keys(wanted), ...Object.keys(file.get(["hooks"]) ?? {})])) {
    const hooks = wanted[event] ?? [];
    const present = listOf(file.get(["hooks", event])).flatMap(handlersOf);
    if (isDeepStrictEqual(present.filter(isOwn), hooks)) continue;
    removeOwn(file, event);
    if (hooks.length > 0) file.append(["hooks", event], { hooks });
  }
}
