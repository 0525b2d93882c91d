import { setTimeout as sleep } from "node:timers/promises";
import { isRunning } from "@agentbus/client/bridge";
import { type CallContext, refusal, runTool, type ToolArguments, type ToolResult } from "@agentbus/client/tools";
import { errorMessage, SECOND } from "@agentbus/protocol";
import { NUDGE_MARK } from "./attention.ts";
import { queueInCodex } from "./codex-wake.ts";
import { currentSession } from "./conversations.ts";
import { serveHooks } from "./hook-server.ts";
import type { HookAnswer, HookEvent } from "./hook-wire.ts";
import { HubAccess, type HubChoice } from "./hub-access.ts";
import { Identity, type IdentityOptions } from "./identity.ts";
import { LoopGuard } from "./loop-guard.ts";
import { HOOKS_WORK, hostProcess, runFolder } from "./processes.ts";
import { projectAt, withProject } from "./project.ts";
import type { Seat } from "./seat.ts";
import { tidyHome } from "./tidy.ts";

export interface BridgeOptions extends HubChoice, IdentityOptions {
  maxResultBytes: number;
  maxChain: number;
}

const HEARTBEAT_MS = 30 * SECOND;
const PAUSE_MS = SECOND;

/** A wake-up and a background job's report both reach the model as prompts, though no person typed them. */
const isHuman = (prompt = ""): boolean => !prompt.includes(NUDGE_MARK) && !prompt.startsWith("<task-notification>");

/** What stands between one agent host and the hub: it runs the host's tool calls and answers its hooks. */
export class Bridge {
  readonly #host = hostProcess();
  readonly #closing = new AbortController();
  readonly #access: HubAccess;
  readonly #guard: LoopGuard;
  readonly #identity: Identity;
  #stopHooks: (() => void) | undefined;
  #waiter: AbortController | undefined;
  #hooked = false;
  #introduced: Seat | undefined;

  constructor(private readonly options: BridgeOptions) {
    this.#access = new HubAccess(options);
    this.#guard = new LoopGuard(options.maxChain);
    this.#identity = new Identity(options, this.#host.pid, this.#access, this.#guard);
  }

  /** Joins the bus in the background, as soon as it is known under which name. */
  async start(): Promise<void> {
    const { home, host, agent } = this.options;
    tidyHome(home);
    if (host && HOOKS_WORK) {
      this.#stopHooks = await serveHooks(runFolder(home, this.#host.pid), (event, gone) => this.#answer(event, gone));
      // Codex runs a bridge for each of its threads, so there the last one to start need not be this one's.
      const session = host === "codex" ? undefined : currentSession(home, this.#host);
      if (session !== undefined) this.#identity.enter(session);
    }
    const isNamed = !host || agent !== undefined || this.#identity.session !== undefined;
    this.#access
      .needed<unknown>(() => (isNamed ? this.#identity.held() : this.#access.find()))
      .catch((error) => process.stderr.write(`agentbus: ${errorMessage(error)}\n`));
    setInterval(() => {
      if (this.#identity.seat || isNamed) this.#identity.held({ afresh: true, retryMs: 0 }).catch(() => {});
    }, HEARTBEAT_MS).unref();
  }

  /** Resolves if the host dies while something else keeps its end of the pipes open. */
  async untilOrphaned(): Promise<void> {
    while (isRunning(this.#host.pid)) await sleep(PAUSE_MS, undefined, { ref: false });
  }

  readonly callTool = (
    tool: string,
    given: object | undefined,
    { meta, ...call }: CallContext & { meta?: Record<string, unknown> },
  ): Promise<ToolResult> =>
    this.#access
      .needed(async () => {
        const { host, env, project, maxResultBytes } = this.options;
        const identity = this.#identity;
        const fromHost =
          host === "claude" && identity.session === undefined ? env.CLAUDE_CODE_SESSION_ID : meta?.threadId;
        if (typeof fromHost === "string" && fromHost) identity.enter(fromHost);
        let args = (given ?? {}) as ToolArguments;
        if (tool === "graph_bus") args = withProject(projectAt(project), args);
        if (tool === "bus_join" && typeof args.name === "string" && args.name) await identity.rename(args.name);
        const { bus, agent, batches } = await identity.held();
        if (tool !== "bus_join") identity.fix();
        else if (typeof args.name === "string" && !args.name.startsWith(`${agent}/`))
          args = { ...args, name: undefined };
        // Without hooks there is no telling when a person has spoken, and nothing is woken either.
        const chain = this.#hooked ? this.#guard : undefined;
        return runTool(
          { bus, agent, batches, chain, maxResultBytes, roles: ["agent"], confined: true },
          tool,
          args,
          call,
        );
      })
      .catch(refusal);

  readonly cancelled = (id: string | number): void => this.#identity.seat?.batches.cancel(id);

  #accepts({ session, adopt }: HookEvent): boolean {
    const own = this.#identity.session;
    return session === own || (adopt === true && (own === undefined || this.options.host !== "codex"));
  }

  async #answer(event: HookEvent, gone: AbortSignal): Promise<HookAnswer | undefined> {
    const { kind, session, result } = event;
    // A waiting hook can be older than the conversation, so it never says which one that is.
    if (kind === "wait") return this.#awaitWaking(gone).then((urge) => ({ urge }));
    if (!this.#accepts(event)) return undefined;
    this.#identity.enter(session, { isStart: kind === "start" });
    const isPersonsTurn = kind === "prompt" && isHuman(event.prompt);
    if (isPersonsTurn) this.#guard.humanSpoke();
    if (!this.#hooked && this.options.host === "codex") void this.#keepWakingCodex();
    this.#hooked = true;

    const seat = await this.#identity.held({ retryMs: 0 });
    const { attention, batches, agent } = seat;
    // In Codex the user trusts each hook by itself, so one that runs says nothing of the others.
    batches.reported ||= kind === "tool" || this.options.host !== "codex";
    if (result !== undefined) await batches.received(result);
    if (event.nested) return {};
    if (kind === "stop") return attention.atStop();
    const isNew = kind === "start" || (kind === "prompt" && this.#introduced !== seat);
    const mail = await (kind === "start" || isPersonsTurn
      ? attention.atStart({ isTurn: isPersonsTurn })
      : attention.whileBusy());
    if (isNew) this.#introduced = seat;
    const introduction = isNew ? `${NUDGE_MARK} Your name on the bus is ${JSON.stringify(agent)}.` : undefined;
    return { context: [introduction, mail].filter(Boolean).join("\n") || undefined };
  }

  /** The text to wake the agent with, or nothing once a newer wait has taken this one's place. */
  async #awaitWaking(gone: AbortSignal): Promise<string | undefined> {
    this.#waiter?.abort();
    this.#waiter = new AbortController();
    const signal = AbortSignal.any([gone, this.#waiter.signal]);
    while (!signal.aborted) {
      const seat = this.#identity.seat;
      const urge = seat?.held ? await seat.attention.untilWaking(signal).catch(() => undefined) : undefined;
      if (urge && seat?.held) return urge;
      await sleep(PAUSE_MS / 4, undefined, { signal }).catch(() => {});
    }
    return undefined;
  }

  async #keepWakingCodex(): Promise<void> {
    while (!this.#closing.signal.aborted) {
      const urge = await this.#awaitWaking(this.#closing.signal);
      const thread = this.#identity.session;
      if (urge && thread) await queueInCodex(thread, urge, this.options.project);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#stopHooks?.();
    await Promise.race([this.#identity.seat?.leave(), sleep(PAUSE_MS)]);
  }
}
