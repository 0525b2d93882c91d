// `@agentbus/hosts/hook`. It runs after every tool call, so it loads almost nothing: it passes the event to the host's
// bridge, which has the token, the connection and the state, and prints the answer in the form that all three hosts read.
import type { HookAnswer, HookEvent } from "./hook-wire.ts";
import { hostProcess, runFolder } from "./processes.ts";

const { existsSync, readdirSync, readSync, writeSync } = process.getBuiltinModule("node:fs");

export interface HookOptions {
  home: string;
  host: string;
  /** Waits until the agent should be woken, and then exits with 2. */
  wait: boolean;
}

interface HookInput {
  session_id: string;
  hook_event_name: string;
  cwd?: string;
  source?: string;
  prompt?: string;
  tool_name?: string;
  tool_response?: unknown;
  agent_id?: string;
}

const KINDS: Record<string, HookEvent["kind"] | undefined> = {
  SessionStart: "start",
  UserPromptSubmit: "prompt",
  BeforeAgent: "prompt",
  PostToolUse: "tool",
  AfterTool: "tool",
  Stop: "stop",
  AfterAgent: "stop",
  SessionEnd: "end",
};

const PATIENCE_MS = 2000;
const LOOK_AGAIN_MS = 500;
const PROMPT_START = 2000;
const WAKE_EXIT = 2;

/** Reads directly, since opening `process.stdin` takes longer than the rest of the hook. */
function readInput(): HookInput {
  const chunks: Buffer[] = [];
  for (let bytes = -1; bytes !== 0; ) {
    const chunk = Buffer.allocUnsafe(65_536);
    try {
      bytes = readSync(0, chunk);
      chunks.push(chunk.subarray(0, bytes));
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EAGAIN") throw error;
    }
  }
  return JSON.parse(Buffer.concat(chunks).toString().trim());
}

/** One bridge's answer, or nothing if it has gone or the conversation is not its own. */
function ask(socket: string, event: HookEvent): Promise<HookAnswer | undefined> {
  return new Promise((resolve) => {
    let text = "";
    const connection = process.getBuiltinModule("node:net").connect(socket);
    connection.setEncoding("utf8").write(`${JSON.stringify(event)}\n`);
    connection.on("data", (chunk) => {
      text += chunk;
      if (text.endsWith("\n")) resolve(JSON.parse(text));
    });
    connection.on("error", () => {}).on("close", () => resolve(undefined));
  });
}

async function relay(folder: string, event: HookEvent): Promise<HookAnswer | undefined> {
  if (!existsSync(folder)) return undefined;
  // A socket's path may be about 100 bytes at most, and a relative one is short wherever the home is.
  process.chdir(folder);
  const newestFirst = readdirSync(".")
    .filter((file) => file.endsWith(".sock"))
    .sort()
    .reverse();
  for (const adopt of newestFirst.length > 1 ? [false, true] : [true]) {
    for (const socket of newestFirst) {
      const answer = await ask(socket, { ...event, adopt });
      if (answer) return answer;
    }
  }
  return undefined;
}

/** The bridge may start after the hook, or start again while it waits. */
async function awaitWaking(home: string, session: string): Promise<number> {
  // Without a terminal, Claude Code waits for this hook instead of leaving it in the background.
  if (process.env.CLAUDE_CODE_ENTRYPOINT?.startsWith("sdk")) return 0;
  const { pid } = hostProcess();
  const giveUp = Date.now() + 120 * LOOK_AGAIN_MS;
  for (let reached = false; reached || Date.now() < giveUp; ) {
    const asked = Date.now();
    const answer = await relay(runFolder(home, pid), { kind: "wait", session });
    if (answer?.urge) writeSync(2, `${answer.urge}\n`);
    if (answer) return answer.urge ? WAKE_EXIT : 0;
    reached ||= Date.now() - asked > LOOK_AGAIN_MS;
    if (hostProcess().pid !== pid) return 0;
    await new Promise((resolve) => setTimeout(resolve, LOOK_AGAIN_MS * (reached ? 4 : 1)));
  }
  return 0;
}

async function answerEvent({ home, host }: HookOptions, input: HookInput, kind: HookEvent["kind"]): Promise<number> {
  setTimeout(() => process.exit(0), PATIENCE_MS);
  const { session_id: session, hook_event_name: hookEventName, cwd, source, tool_name = "" } = input;
  // Codex's process is a daemon that has many conversations at once, and the environment of the first.
  if (kind === "start" && host !== "codex") (await import("./conversations.ts")).noteStart(home, session, source);
  // A shell that has one command to run mostly becomes it, which spares the search for the host.
  const pid = kind !== "start" && existsSync(runFolder(home, process.ppid)) ? process.ppid : hostProcess().pid;
  const result = /(bus_(join|peers|send|check)|graph_bus)$/.test(tool_name)
    ? JSON.stringify(input.tool_response)
    : undefined;
  const event = {
    kind,
    session,
    cwd,
    prompt: input.prompt?.slice(0, PROMPT_START),
    result,
    nested: Boolean(input.agent_id),
  };
  const { context, urge, notice } = (await relay(runFolder(home, pid), event)) ?? {};
  const output = {
    hookSpecificOutput: context && { hookEventName, additionalContext: context },
    decision: urge && "block",
    reason: urge,
    systemMessage: notice,
  };
  if (context || urge || notice) writeSync(1, `${JSON.stringify(output)}\n`);
  return 0;
}

/** Answers the hook event on standard input, and gives the exit code. No fault of the bus may break the host. */
export async function runHook(options: HookOptions): Promise<number> {
  try {
    const input = readInput();
    const kind = KINDS[input.hook_event_name];
    if (typeof kind !== "string" || typeof input.session_id !== "string") return 0;
    return await (options.wait ? awaitWaking(options.home, input.session_id) : answerEvent(options, input, kind));
  } catch {
    return 0;
  }
}
