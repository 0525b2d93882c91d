import {
  BusError,
  checkZone,
  defaultTaskTopic,
  type Parsed,
  quote,
  RESERVED_SENDER,
  randomTag,
  Turns,
  timeOrderedId,
} from "@agentbus/protocol";
import type { StateWrite } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";
import type { Actor } from "../caller.ts";
import { isDiskLow, lowDisk } from "../disk.ts";
import { markerWrite, type Once, onceForKey, repeatedReceipt } from "../mail/once.ts";
import type { Parts } from "../parts.ts";
import { requireSight } from "./access.ts";
import { type Board, noSuchTask, type Outcome } from "./board.ts";
import { bodyText } from "./content.ts";
import { type Origin, shaped, type TaskRecord, ticketOf, traceOf } from "./record.ts";
import { DEFAULT_CLAIM_WITHIN_MS } from "./transitions.ts";

type Request = Parsed<"dispatch">;

const DEFAULT_MAX_ATTEMPTS = 3;

function topicOf({ topic, kind }: Request): string {
  if (topic === undefined) return defaultTaskTopic(kind);
  if (kind === undefined || topic.split(".")[4] === kind) return topic;
  throw new BusError(
    "invalid_request",
    `kind is ${quote(kind)} but the fifth segment of ${quote(topic)} is not: give only one of them`,
  );
}

/** Takes in new tasks, from this hub's agents and from other hubs. */
export class Dispatch {
  readonly #repeats = new Turns();

  constructor(
    private readonly parts: Parts,
    private readonly board: Board,
  ) {}

  /** A repeat gives the task as it now is, unchanged. */
  async fromAgent(input: Request, actor: Actor): Promise<Outcome> {
    const body = bodyText(input, this.parts.context.limits);
    const create = async (once?: Once): Promise<Outcome> => {
      const parent = input.parent === undefined ? undefined : await this.#parent(input.parent, actor);
      return this.#create(input, actor, body, { parent, once });
    };
    if (input.idempotency_key === undefined) return create();
    const { priority, ticket_id, trace_id, parent, claim_by, max_attempts, scope, hub } = input;
    const settings = [topicOf(input), priority, ticket_id, trace_id, parent, claim_by, max_attempts, scope, hub];
    const once = onceForKey(actor, input.idempotency_key, JSON.stringify(settings) + body);
    return this.#repeats.take(once.key, async () => {
      const [marker] = await this.parts.context.storage.state.get([once.key]);
      if (marker === undefined) return create(once);
      return this.board.read({ tenant: actor.tenant, id: repeatedReceipt(once, marker).msg_group });
    });
  }

  async fromHub(input: Request, dispatcher: AgentKey, origin: Origin): Promise<void> {
    if (await this.board.store.idOf(dispatcher.tenant, origin)) return;
    const request = { ...input, scope: "commons", hub: undefined } as const;
    await this.#create(request, dispatcher, bodyText(input, this.parts.context.limits), { origin });
  }

  async #parent(id: string, actor: Actor): Promise<TaskRecord> {
    const parent = await this.board.record({ tenant: actor.tenant, id });
    if (!parent) throw noSuchTask(id);
    requireSight(this.parts.context.policy, actor, parent);
    return parent;
  }

  /** Refuses unless there is room for one more open task and the policy allows it. Gives the state that it starts in. */
  admit({ tenant, agent }: AgentKey, { topic, scope }: Pick<TaskRecord, "topic" | "scope">): "held" | "pending" {
    const { limits, policy } = this.parts.context;
    if (this.board.unfinished(tenant) >= limits.tenant_tasks) {
      throw new BusError(
        "too_large",
        `tenant ${quote(tenant)} has its limit of ${limits.tenant_tasks} unfinished tasks: finish or cancel some, or raise limits.tenant_tasks`,
      );
    }
    if (isDiskLow(this.parts.context)) throw lowDisk(this.parts.context);
    return policy.check({ gate: "bus.dispatch", tenant, agent, topic, scope }) === "approve" ? "held" : "pending";
  }

  async #create(
    input: Request,
    dispatcher: AgentKey,
    body: string,
    { parent, once, origin }: { parent?: TaskRecord; once?: Once; origin?: Origin },
  ): Promise<Outcome> {
    const { context, intake, volume } = this.parts;
    const { tenant, agent } = dispatcher;
    const { scope = "private" } = input;
    const topic = topicOf(input);
    const hub = input.hub === context.hubId ? undefined : input.hub;
    if (hub === undefined) checkZone(topic, context.zones);
    else intake.checkRoute(tenant, { sender: agent, to: `${RESERVED_SENDER}@${hub}`, scope });
    const state = this.admit(dispatcher, { topic, scope });
    const time = context.clock.now();
    const record = shaped({
      id: timeOrderedId(time),
      tenant,
      topic,
      state,
      dispatcher: agent,
      priority: input.priority ?? "normal",
      scope,
      order: this.board.open.nextOrder(),
      ticket: input.ticket_id ?? (parent && ticketOf(parent)),
      trace: input.trace_id ?? (parent && traceOf(parent)),
      parent: parent?.id,
      attempt: 0,
      maxAttempts: input.max_attempts ?? DEFAULT_MAX_ATTEMPTS,
      run: 0,
      updated: time,
      claimBy: input.claim_by ?? time + DEFAULT_CLAIM_WITHIN_MS,
      hub,
      seal: hub && randomTag(),
      origin,
    });
    const stateWrites: StateWrite[] = [];
    const volumeWrite = volume.spend({ tenant, time, body }, true);
    if (volumeWrite) stateWrites.push(volumeWrite);
    if (once) stateWrites.push(markerWrite(once, { msg_group: record.id, time, delivered: [] }));
    return this.board.create({ record, signal: state, by: agent, stateWrites }, body);
  }
}
