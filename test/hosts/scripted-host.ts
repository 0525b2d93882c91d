import { execFile, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import type { HostName } from "@agentbus/hosts";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { parse as parseToml } from "smol-toml";
import { expect, onTestFinished } from "vitest";
import { eventually } from "../behaviour/steps.ts";
import { AGENTBUS, cleanEnvironment } from "../support/hub-process.ts";
import { mcpAgent } from "../support/mcp-clients.ts";
import { tempFolder } from "../support/temp-folder.ts";

/** Each host's documented contract: where its settings are, and what it calls events and MCP tools. */
const CONTRACTS = {
  claude: {
    servers: ".mcp.json",
    hooks: ".claude/settings.json",
    prompt: "UserPromptSubmit",
    tool: "PostToolUse",
    stop: "Stop",
    prefix: "mcp__agentbus__",
  },
  codex: {
    servers: ".codex/config.toml",
    hooks: ".codex/hooks.json",
    prompt: "UserPromptSubmit",
    tool: "PostToolUse",
    stop: "Stop",
    prefix: "mcp__agentbus__",
  },
  gemini: {
    servers: ".gemini/settings.json",
    hooks: ".gemini/settings.json",
    prompt: "BeforeAgent",
    tool: "AfterTool",
    stop: "AfterAgent",
    prefix: "mcp_agentbus_",
  },
};

let lastMade = 0;

/** A version 7 UUID, which starts with its time, as Codex makes them. */
export function newSession() {
  lastMade = Math.max(Date.now(), lastMade + 1);
  return `${lastMade.toString(16).padStart(12, "0").replace(/^.{8}/, "$&-")}-7${randomUUID().slice(15)}`;
}

/** Runs `agentbus` in a project, for a user whose home folder is new. */
export function newUser() {
  const user = tempFolder();
  const project = join(user, "shop");
  mkdirSync(join(project, ".git"), { recursive: true });
  const inherited = Object.entries(cleanEnvironment()).filter(([name]) => !/^(CLAUDE|CODEX|GEMINI)/.test(name));
  const env = { ...Object.fromEntries(inherited), HOME: user } as Record<string, string>;
  const agentbus = (...args: string[]) =>
    promisify(execFile)(process.execPath, [AGENTBUS, ...args], { cwd: project, env });
  return { user, project, env, agentbus };
}

export interface HostOptions {
  /** The conversation to resume. */
  resume?: string;
  env?: Record<string, string>;
  /** More arguments for the bridge. */
  args?: string[];
}

export type ScriptedHost = Awaited<ReturnType<typeof startHost>>;

/** A project that `agentbus connect` has set up. The result starts the host in it. */
export async function connectedProject(host: HostName, ...connectArgs: string[]) {
  const user = newUser();
  await user.agentbus("connect", host, ...connectArgs);
  return (options: HostOptions = {}) => startHost(host, user, options);
}

async function startHost(host: HostName, { project, env: userEnv }: ReturnType<typeof newUser>, options: HostOptions) {
  const contract = CONTRACTS[host];
  const read = (file: string) =>
    (file.endsWith("toml") ? parseToml : JSON.parse)(readFileSync(join(project, file), "utf8"));
  const { mcpServers, mcp_servers } = read(contract.servers);
  const server = (mcpServers ?? mcp_servers).agentbus;
  let session = options.resume ?? newSession();

  // `codex queue` is how Codex is woken. This one writes down what it was asked.
  const programs = tempFolder();
  const queue = join(programs, "queue");
  writeFileSync(join(programs, "codex"), `#!/bin/sh\necho "$@" >> '${queue}'\n`, { mode: 0o755 });
  const PATH = programs + delimiter + userEnv.PATH;
  const env = { ...userEnv, PATH, ...options.env };
  const serverEnv =
    host === "claude"
      ? { ...env, CLAUDE_CODE_SESSION_ID: session }
      : Object.fromEntries(["PATH", "HOME", ...(server.env_vars ?? [])].map((name) => [name, env[name]]));
  const launch = { command: server.command, args: [...server.args, ...(options.args ?? [])], env: serverEnv };
  const child = fork(new URL("../support/host-process.js", import.meta.url), [JSON.stringify(launch)], {
    cwd: project,
    env,
    execArgv: [],
    stdio: ["pipe", "pipe", "ignore", "ipc"],
  });
  const [{ server: bridgePid }] = await once(child, "message");
  const running = new Map<string, (result: { code: number; stdout: string; stderr: string }) => void>();
  child.on("message", ({ id, ...result }: never & { id: string }) => running.get(id)?.(result));
  const run = (line: string, input: object) =>
    new Promise<{ code: number; stdout: string; stderr: string }>((resolve) => {
      const id = randomUUID();
      running.set(id, resolve);
      child.send({ id, line, input });
    });

  const rewakes: string[] = [];
  /** Runs an event's hooks, and gives what the ones that the host waits for have printed. */
  async function fire(hook_event_name: string, fields: object) {
    const handlers = read(contract.hooks).hooks[hook_event_name].flatMap((group: { hooks: object[] }) => group.hooks);
    const input = { session_id: session, cwd: project, hook_event_name, ...fields };
    for (const { command } of handlers.filter(({ asyncRewake }) => asyncRewake)) {
      void run(command, input).then(({ code, stderr }) => code === 2 && rewakes.push(stderr));
    }
    const { code, stdout, stderr } = await run(handlers.find(({ asyncRewake }) => !asyncRewake).command, input);
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    const { hookSpecificOutput, decision, reason, systemMessage } = JSON.parse(stdout || "{}");
    expect(hookSpecificOutput?.hookEventName ?? hook_event_name).toBe(hook_event_name);
    return {
      context: hookSpecificOutput?.additionalContext,
      goOn: decision === "block" ? reason : undefined,
      notice: systemMessage,
    };
  }

  const starting = fire("SessionStart", { source: options.resume ? "resume" : "startup" });
  onTestFinished(() => void child.kill("SIGKILL"));
  const mcp = await mcpAgent(
    host === "claude" ? "current" : "old",
    new StdioServerTransport(child.stdout as never, child.stdin as never),
  );
  await starting;

  /** A call whose result the host loses before the model or a hook sees it. */
  async function lose(name: string, args: object = {}) {
    const _meta = host === "codex" ? { threadId: session } : undefined;
    return (await mcp.client.callTool({ name, arguments: { ...args }, _meta })).content as [{ text: string }];
  }
  const wakes = () =>
    host === "codex" && existsSync(queue) ? readFileSync(queue, "utf8").trim().split("\n") : rewakes;
  let wakesTaken = 0;
  const prompt = (text = "carry on") => fire(contract.prompt, { prompt: text });
  return {
    bridgePid: bridgePid as number,
    project,
    get session() {
      return session;
    },
    /** Turns to another thread of the same process, as Codex does. */
    switchTo(thread: string) {
      session = thread;
    },
    end: () => fire("SessionEnd", { reason: "other" }),
    wakes,
    prompt,
    lose,
    stop: () => fire(contract.stop, { stop_hook_active: false }),
    /** The model has used one of the host's own tools. */
    work: (fields: object = {}) => fire(contract.tool, { tool_name: "Bash", tool_response: { stdout: "" }, ...fields }),
    async call(name: string, args: object = {}) {
      const content = await lose(name, args);
      const tool_response = host === "gemini" ? { llmContent: content } : content;
      await fire(contract.tool, { tool_name: contract.prefix + name, tool_input: args, tool_response });
      return JSON.parse(content[0].text);
    },
    name: async (): Promise<string> => JSON.parse((await lose("bus_join"))[0].text).agent_id,
    restartAs(source: "clear" | "compact") {
      if (source === "clear") session = newSession();
      return fire("SessionStart", { source });
    },
    /** Waits to be woken, and starts the turn as the host does: with the text as its prompt. */
    async woken() {
      await eventually(() => expect(wakes().length).toBeGreaterThan(wakesTaken));
      const text = wakes()[wakesTaken++] as string;
      await prompt(text);
      return text;
    },
    /** Kills the host. Its bridge's input stays open, as when another child has inherited the pipe. */
    async kill() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
  };
}
