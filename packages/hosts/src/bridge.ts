import { realpathSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { isRunning } from "@agentbus/client/bridge";
import { type CallContext, refusal, type ToolArguments, type ToolResult } from "@agentbus/client/tools";
import { errorMessage, SECOND } from "@agentbus/protocol";
import { CodexThreads } from "./codex-threads.ts";
import { currentSession } from "./conversations.ts";
import { serveHooks } from "./hook-server.ts";
import type { HookAnswer, HookEvent } from "./hook-wire.ts";
import { HubAccess, type HubChoice } from "./hub-access.ts";
import { Participant, type ParticipantOptions } from "./participant.ts";
import { HOOKS_WORK, hostProcess, runFolder } from "./processes.ts";
import { tidyHome } from "./tidy.ts";

export interface BridgeOptions extends HubChoice, ParticipantOptions {}

const HEARTBEAT_MS = 30 * SECOND;
const PAUSE_MS = SECOND;

/** What stands between an agent host and the hub. It finds the conversation that each tool call and hook belongs to. */
export class Bridge {
  readonly #host = hostProcess();
  readonly #access: HubAccess;
  /** Every host but Codex has one conversation at a time. */
  readonly #served: Participant | CodexThreads;
  #stopHooks: (() => void) | undefined;

  constructor(private readonly options: BridgeOptions) {
    this.#access = new HubAccess(options);
    const create = (): Participant => new Participant(options, this.#access);
    this.#served = options.host === "codex" ? new CodexThreads(create) : create();
  }

  get #participants(): Participant[] {
    return this.#served instanceof CodexThreads ? this.#served.all : [this.#served];
  }

  /** Joins the bus in the background, as soon as it is known under which name. */
  async start(): Promise<void> {
    const { home, host, agent } = this.options;
    const own = this.#served instanceof Participant ? this.#served.identity : undefined;
    tidyHome(home);
    if (host && HOOKS_WORK) {
      this.#stopHooks = await serveHooks(runFolder(home, this.#host.pid), (event, gone) => this.#answer(event, gone));
      const session = currentSession(home, this.#host);
      if (session !== undefined) own?.enter(session);
    }
    const named = !host || agent !== undefined || own?.session !== undefined ? own : undefined;
    this.#access
      .needed<unknown>(() => named?.held() ?? this.#access.find())
      .catch((error) => process.stderr.write(`agentbus: ${errorMessage(error)}\n`));
    setInterval(() => {
      for (const { identity, hooked } of this.#participants) {
        // A Codex thread without hooks gives no sign of its end, so only its own calls keep it online.
        const isPresent = hooked || identity === named || (identity === own && identity.seat);
        if (isPresent) identity.held({ afresh: true, retryMs: 0 }).catch(() => {});
      }
    }, HEARTBEAT_MS).unref();
  }

  /** Resolves if the host dies while something else keeps its end of the pipes open. */
  async untilOrphaned(): Promise<void> {
    while (isRunning(this.#host.pid)) await sleep(PAUSE_MS, undefined, { ref: false });
  }

  #caller({ meta }: CallContext): Participant {
    const served = this.#served;
    if (served instanceof CodexThreads)
      return typeof meta?.threadId === "string" ? served.of(meta.threadId) : served.only();
    // The variable is stale after a clear, so it counts only where no hook has spoken.
    const session = this.options.host === "claude" ? this.options.env.CLAUDE_CODE_SESSION_ID : undefined;
    if (session && served.identity.session === undefined) served.identity.enter(session);
    return served;
  }

  readonly callTool = (tool: string, args: object | undefined, call: CallContext): Promise<ToolResult> =>
    this.#access.needed(() => this.#caller(call).callTool(tool, (args ?? {}) as ToolArguments, call)).catch(refusal);

  readonly cancelled = (id: string | number): void => {
    for (const { identity } of this.#participants) identity.seat?.batches.cancel(id);
  };

  async #answer(event: HookEvent, gone: AbortSignal): Promise<HookAnswer | undefined> {
    const served = this.#served;
    const { kind, session, adopt, cwd } = event;
    if (served instanceof Participant) {
      // A waiting hook can be older than the conversation, so it never says which one that is.
      if (kind === "wait") return { urge: await served.awaitWaking(gone) };
      return kind === "end" ? {} : served.answer(event);
    }
    if (!served.knows(session) && !(adopt && cwd && realpathSync(cwd) === this.options.project)) return undefined;
    if (kind === "end") return served.end(session).then(() => ({}));
    return served.of(session).answer(event);
  }

  async close(): Promise<void> {
    this.#stopHooks?.();
    await Promise.race([Promise.all(this.#participants.map((each) => each.close())), sleep(PAUSE_MS)]);
  }
}
