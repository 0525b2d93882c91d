import { setTimeout as sleep } from "node:timers/promises";
import { type CallContext, runTool, type ToolArguments, type ToolResult } from "@agentbus/client/tools";
import { SECOND } from "@agentbus/protocol";
import { NUDGE_MARK } from "./attention.ts";
import { queueInCodex } from "./codex-wake.ts";
import type { HookAnswer, HookEvent } from "./hook-wire.ts";
import type { HubAccess } from "./hub-access.ts";
import { Identity, type IdentityOptions } from "./identity.ts";
import { LoopGuard } from "./loop-guard.ts";
import { projectAt, withProject } from "./project.ts";
import type { Seat } from "./seat.ts";

export interface ParticipantOptions extends IdentityOptions {
  maxResultBytes: number;
  maxChain: number;
}

const LOOK_AGAIN_MS = SECOND / 4;

/** A wake-up and a background job's report both reach the model as prompts, though no person typed them. */
const isHuman = (prompt = ""): boolean => !prompt.includes(NUDGE_MARK) && !prompt.includes("<task-notification>");

/** One conversation of a host as an agent on the bus: it runs the model's tool calls and answers the hooks. */
export class Participant {
  readonly identity: Identity;
  /** Whether a hook has spoken for it. */
  hooked = false;
  readonly #guard: LoopGuard;
  readonly #closing = new AbortController();
  #waiter: AbortController | undefined;
  #introduced: Seat | undefined;

  constructor(
    private readonly options: ParticipantOptions,
    access: HubAccess,
  ) {
    this.#guard = new LoopGuard(options.maxChain);
    this.identity = new Identity(options, access, this.#guard);
  }

  async callTool(tool: string, given: ToolArguments, call: CallContext): Promise<ToolResult> {
    const { project, maxResultBytes } = this.options;
    const name = tool === "bus_join" && typeof given.name === "string" ? given.name : undefined;
    if (name) await this.identity.rename(name);
    const { bus, agent, batches } = await this.identity.held();
    if (tool !== "bus_join") this.identity.fix();
    let args = tool === "graph_bus" ? withProject(projectAt(project), given) : given;
    if (name !== undefined && !name.startsWith(`${agent}/`)) args = { ...args, name: undefined };
    // Without hooks there is no telling when a person has spoken, and nothing is woken either.
    const chain = this.hooked ? this.#guard : undefined;
    const { reach } = this.identity;
    return runTool({ bus, agent, batches, chain, maxResultBytes, roles: ["agent"], reach }, tool, args, call);
  }

  async answer({ kind, session, prompt, result, nested }: HookEvent): Promise<HookAnswer> {
    const isCodex = this.options.host === "codex";
    this.identity.enter(session, { isStart: kind === "start" });
    const isTurn = kind === "prompt" && !nested && isHuman(prompt);
    if (isTurn) this.#guard.humanSpoke();
    const isFirst = !this.hooked;
    this.hooked = true;
    if (isFirst && isCodex) void this.#keepWakingCodex();

    const seat = await this.identity.held({ retryMs: 0 });
    const { attention, batches, agent } = seat;
    // In Codex the user trusts each hook by itself, so one that runs says nothing of the others.
    batches.reported ||= kind === "tool" || !isCodex;
    if (result !== undefined) await batches.received(result);
    if (nested) return {};
    if (kind === "stop") return attention.atStop();
    const isNew = kind === "start" || (kind === "prompt" && this.#introduced !== seat);
    const mail = await (kind === "start" || isTurn ? attention.atStart({ isTurn }) : attention.whileBusy());
    if (isNew) this.#introduced = seat;
    const introduction = isNew ? `${NUDGE_MARK} Your name on the bus is ${JSON.stringify(agent)}.` : undefined;
    return { context: [introduction, mail].filter(Boolean).join("\n") || undefined };
  }

  /** The text to wake the agent with, or nothing once a newer wait has taken this one's place. */
  async awaitWaking(gone: AbortSignal): Promise<string | undefined> {
    this.#waiter?.abort();
    this.#waiter = new AbortController();
    const signal = AbortSignal.any([gone, this.#waiter.signal]);
    while (!signal.aborted) {
      const { seat } = this.identity;
      const urge = seat?.held ? await seat.attention.untilWaking(signal).catch(() => undefined) : undefined;
      if (urge && seat?.held) return urge;
      await sleep(LOOK_AGAIN_MS, undefined, { signal }).catch(() => {});
    }
    return undefined;
  }

  async #keepWakingCodex(): Promise<void> {
    while (!this.#closing.signal.aborted) {
      const urge = await this.awaitWaking(this.#closing.signal);
      if (urge) await queueInCodex(this.identity.session as string, urge, this.options.project);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.identity.seat?.leave();
  }
}
