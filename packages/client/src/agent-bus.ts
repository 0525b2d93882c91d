import {
  type ActionName,
  BusError,
  type FeedItem,
  type Identity,
  type Input,
  type KeyedAction,
  type ListenInput,
  type Message,
  type Output,
  SECOND,
  type Task,
  timeOrderedId,
} from "@agentbus/protocol";
import { type AskOptions, ask } from "./ask.ts";
import { Backoff, isTransient } from "./backoff.ts";
import type { TaskHandler } from "./job.ts";
import { type MessagesOptions, messages } from "./messages.ts";
import { outcome } from "./outcome.ts";
import type { Transport } from "./transport.ts";
import { type WorkOptions, work } from "./work.ts";

export interface ClientOptions {
  /** The agent to act as. Default: `AGENT_BUS_AGENT`, else the token's subject. */
  agent?: string;
  /** Only the owner may name a tenant other than the token's. */
  tenant?: string;
  /** How long a call is retried while the hub is unavailable. Default 30,000. */
  retryMs?: number;
}

export interface CallOptions extends Pick<ClientOptions, "retryMs"> {
  signal?: AbortSignal;
}

/** What the clients that `as` makes have in common. */
interface Session {
  readonly backoff: Backoff;
  closed: boolean;
}

const KEYED: Record<KeyedAction, true> = { send: true, dispatch: true, claim: true };
const DEFAULT_RETRY_MS = 30 * SECOND;

/** A client of one hub, acting as one agent. A refusal rejects with a `BusError`. */
export class AgentBus {
  constructor(
    private readonly transport: Transport,
    private readonly options: ClientOptions = {},
    private readonly session: Session = { backoff: new Backoff(), closed: false },
  ) {}

  /** The name that it was told to act as, if any. */
  get agent(): string | undefined {
    return this.options.agent;
  }

  get closed(): boolean {
    return this.session.closed;
  }

  /** A client on the same connection that acts as another agent. */
  as(agent: string): AgentBus {
    return new AgentBus(this.transport, { ...this.options, agent }, this.session);
  }

  #identified<Given extends Identity>(input: Given): Given {
    const { agent, tenant } = this.options;
    // The keys that get set come before the spread: adding them after it takes V8 twenty times as long.
    const request = { agent_id: agent, tenant, idempotency_key: undefined, ...input };
    request.agent_id = input.agent_id ?? input.sender ?? agent;
    request.tenant ??= tenant;
    return request;
  }

  /** Runs any action. While the hub is unavailable it retries, with an idempotency key wherever a repeat could add. */
  async call<Name extends ActionName>(
    action: Name,
    input: Input<Name>,
    { signal, retryMs = this.options.retryMs ?? DEFAULT_RETRY_MS }: CallOptions = {},
  ): Promise<Output<Name>> {
    const { backoff } = this.session;
    const request: Identity & { idempotency_key?: string } = this.#identified(input);
    if (action in KEYED) request.idempotency_key ??= timeOrderedId(Date.now());
    let deadline: number | undefined;
    for (;;) {
      if (backoff.pause) await backoff.pause;
      if (this.session.closed) throw new Error("this AgentBus client is closed");
      try {
        const reply = await this.transport.call(action, request, signal);
        if (!reply.ok) throw BusError.from(reply.error);
        backoff.succeeded();
        return reply as Output<Name> & { ok: true };
      } catch (error) {
        deadline ??= performance.now() + retryMs;
        if (!isTransient(error) || performance.now() >= deadline) throw error;
        if (!this.session.closed) backoff.failed();
      }
    }
  }

  register(input: Input<"register"> = {}): Promise<Output<"register">> {
    return this.call("register", input);
  }

  roster(input: Input<"roster"> = {}): Promise<Output<"roster">> {
    return this.call("roster", input);
  }

  send(input: Input<"send">, options?: CallOptions): Promise<Output<"send">> {
    return this.call("send", input, options);
  }

  /** Answers a message's sender directly. */
  reply(to: Pick<Message, "sender" | "msg_group">, payload: unknown): Promise<Output<"send">> {
    return this.call("send", { to: to.sender, reply_to: to.msg_group, payload });
  }

  receive(input: Input<"receive"> = {}, options?: CallOptions): Promise<Output<"receive">> {
    return this.call("receive", input, options);
  }

  ack(input: Input<"ack">): Promise<Output<"ack">> {
    return this.call("ack", input);
  }

  subscribe(input: Input<"subscribe">): Promise<Output<"subscribe">> {
    return this.call("subscribe", input);
  }

  /**
   * This agent's mail, for `for await`. Each message is acknowledged after the loop body has finished with it. One in
   * hand when the body throws or breaks comes again, so to stop cleanly abort `signal`.
   */
  messages(options?: MessagesOptions): AsyncGenerator<Message> {
    return messages(this, options);
  }

  /** Sends a message and waits for the direct reply to it. The reply also stays in the mailbox. */
  ask(input: Input<"send">, options?: AskOptions): Promise<Message> {
    return ask(this, input, options);
  }

  dispatch(input: Input<"dispatch">, options?: CallOptions): Promise<Output<"dispatch">> {
    return this.call("dispatch", input, options);
  }

  /** Waits until a task is done, failed or cancelled, and gives it. */
  outcome(taskId: string, { signal }: Pick<CallOptions, "signal"> = {}): Promise<Task> {
    return outcome(this, taskId, signal);
  }

  /** Claims tasks and runs `handler` on each, renewing their leases, until `signal` aborts or the client is closed. */
  work(handler: TaskHandler, options?: WorkOptions): Promise<void> {
    return work(this, handler, options);
  }

  /**
   * Follows traffic live, consuming nothing. Resolves once the hub has the listener in place. The feed is lossy: it tells
   * how many messages a slow loop lost, and throws `unavailable` if the connection goes.
   */
  async listen(input: ListenInput = {}, { signal }: CallOptions = {}): Promise<AsyncIterable<FeedItem<Message>>> {
    const stop = new AbortController();
    const feed = await this.transport.listen(
      this.#identified(input),
      signal ? AbortSignal.any([signal, stop.signal]) : stop.signal,
    );
    const { session } = this;
    return (async function* (): AsyncGenerator<FeedItem<Message>> {
      try {
        yield* feed;
      } catch (error) {
        if (!session.closed) throw error;
      } finally {
        stop.abort();
      }
    })();
  }

  /** Ends the connection, also for the clients that `as` made. Calls under way reject, and loops over mail end. */
  close(): Promise<void> {
    this.session.closed = true;
    this.session.backoff.cutShort();
    return this.transport.close();
  }
}
