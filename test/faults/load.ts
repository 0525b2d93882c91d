import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type AgentBus, BusError, type Input, type Message } from "@agentbus/client";
import { randomTag } from "@agentbus/protocol";
import { type Anomaly, check, type History, type Outcome, type Send, type SpareCopies } from "./check.ts";
import { type Random, SEED, seeded } from "./seed.ts";

// Writers send unique payloads, direct and to a topic, and record how each call ended. Half of the readers read all
// along, and the others leave a backlog for the faults to act on. The caller injects faults, heals them, and calls
// `verify`. Each writer then sends a last message to every mailbox: since order holds, a mailbox that has given all of
// those has given everything.

/** `none` is the embedded backend's promise. A broker may add a copy, with the same id, for each try in doubt. */
export type Duplicates = "none" | "after-unknown";

/** A way into the bus: one hub, one hub of a mesh, or one replica. */
export interface Site {
  /** Needed in a mesh. Replicas have the same one, or none. */
  hubId?: string;
  /** For a hub whose promise is not that of the others. */
  duplicates?: Duplicates;
  /** How many tries of its peers to hand it this message ended in doubt. Default 0. */
  relayDoubts?(msgGroup: string): number;
  /** A new connection whose token may act as any agent. The load closes it. */
  client(): AgentBus;
}

export interface LoadOptions {
  /** Writers and readers are dealt out over these in turn. */
  sites: Site[];
  /** Default `none`. */
  duplicates?: Duplicates;
  /** Default 4. */
  writers?: number;
  /** Default 2 for each site. */
  readers?: number;
  /** The most that a writer sends in one tick. Default 8; only 1 keeps order over `transport: "http"`. */
  burst?: number;
  /** The share of messages that go to the topic. Default 0.3. */
  topicShare?: number;
  /** The most that a payload is padded by. Default 200. */
  paddingBytes?: number;
  /** A writer's rest between bursts. Default 5. */
  pauseMs?: number;
  /** How long the drain may take. Default 40,000. */
  drainMs?: number;
  seed?: number;
}

export interface Report extends Record<Outcome, number> {
  seed: number;
  /** Tries that ended in doubt, including those that a retry then settled. */
  doubts: number;
  received: number;
  /** How many of those were repeats. */
  copies: number;
  anomalies: Anomaly[];
}

interface Party {
  readonly name: string;
  readonly site: Site;
  readonly bus: AgentBus;
  readonly random: Random;
  tries: number;
}

type Draft = { send: Send; input: Input<"send"> };

const RETRY_PAUSE_MS = 25;
const NO_RETRY = { retryMs: 0 };

const leavesDoubt = (error: unknown) =>
  !(error instanceof BusError) || error.code === "unavailable" || error.code === "internal";

export class Load {
  readonly history: History = { sends: new Map(), mail: new Map() };
  /** How many tries have ended each way so far. */
  readonly tries: Record<Outcome, number> = { accepted: 0, refused: 0, unknown: 0 };
  readonly #run = randomTag().slice(0, 5);
  readonly topic = `load.${this.#run}`;
  readonly #events = new EventEmitter().setMaxListeners(0);
  readonly #options: Required<LoadOptions>;
  readonly #writers: Party[];
  readonly #readers: Party[];
  /** For each reader, the last messages that it has yet to get. */
  readonly #awaited = new Map<string, Set<unknown>>();
  #phase: "writing" | "sealing" | "draining" | "closed" = "writing";
  #writing: Promise<unknown> = Promise.resolve();
  #reading: Promise<unknown> = Promise.resolve();
  #lastError: unknown;

  private constructor(options: LoadOptions) {
    const shape = { writers: 4, readers: 2 * options.sites.length, burst: 8, topicShare: 0.3, paddingBytes: 200 };
    this.#options = { duplicates: "none", pauseMs: 5, drainMs: 40_000, seed: SEED, ...shape, ...options };
    const { sites, seed, writers, readers } = this.#options;
    const parties = (role: string, length: number) =>
      Array.from({ length }, (_, index): Party => {
        const site = sites[index % sites.length] as Site;
        const name = `${role}${index}-${this.#run}`;
        return { name, site, bus: site.client().as(name), random: seeded(role + index, seed), tries: 0 };
      });
    this.#writers = parties("writer", writers);
    this.#readers = parties("reader", readers);
  }

  /** Subscribes the readers and starts the traffic. Call `verify`, `finish` or `close` to end it. */
  static async start(options: LoadOptions) {
    const load = new Load(options);
    await Promise.all(load.#readers.map(({ bus }) => bus.subscribe({ topic: load.topic })));
    const liveReaders = Math.ceil(load.#readers.length / 2);
    load.#reading = Promise.all(load.#readers.map((reader, index) => load.#read(reader, index < liveReaders)));
    load.#writing = Promise.all(load.#writers.map((writer) => load.#write(writer)));
    return load;
  }

  /** Resolves once `count` more tries have ended this way. */
  async more(outcome: Outcome, count = 1) {
    const target = this.tries[outcome] + count;
    while (this.tries[outcome] < target) await once(this.#events, outcome);
  }

  /** A new message to one reader, or without one to the topic. */
  #draft(writer: Party, reader?: Party): Draft {
    const firstTry = ++writer.tries;
    const key = `${writer.name}#${firstTry}`;
    const payload = `${key} ${"é".repeat(writer.random(this.#options.paddingBytes / 2))}`;
    const recipients = (reader ? [reader] : this.#readers).map(({ name }) => name);
    const tries = { firstTry, lastTry: firstTry, doubts: 0 };
    const send: Send = { payload, writer: writer.name, recipients, outcome: "unknown", ...tries };
    this.history.sends.set(payload, send);
    const home = writer.site.hubId;
    const to = reader && (reader.site.hubId === home ? reader.name : `${reader.name}@${reader.site.hubId}`);
    const scope = this.#options.sites.some(({ hubId }) => hubId !== home) ? "commons" : "private";
    return { send, input: { ...(to ? { to } : { topic: this.topic }), payload, scope, idempotency_key: key } };
  }

  async #try(writer: Party, { send, input }: Draft) {
    let outcome: Outcome = "accepted";
    try {
      const { msg_group, skipped = [] } = await writer.bus.send(input, NO_RETRY);
      send.msgGroup = msg_group;
      send.recipients = send.recipients.filter((name) => !skipped.includes(name));
    } catch (error) {
      this.#lastError = error;
      outcome = leavesDoubt(error) ? "unknown" : "refused";
    }
    if (outcome === "unknown") send.doubts++;
    send.outcome = outcome === "refused" && send.doubts > 0 ? "unknown" : outcome;
    this.tries[outcome]++;
    this.#events.emit(outcome);
  }

  /** Sends these in one tick, and again with the same keys for as long as `retry` says so. */
  async #deliver(writer: Party, drafts: Draft[], retry: (send: Send) => boolean) {
    for (let open = drafts; open.length > 0 && this.#phase !== "closed"; ) {
      await Promise.all(open.map((draft) => this.#try(writer, draft)));
      open = open.filter(({ send }) => send.outcome !== "accepted");
      // A longer rest after a large burst, so that failing tries do not starve a hub that is starting.
      if (open.length > 0) await sleep(RETRY_PAUSE_MS + 2 * open.length);
      open = open.filter(({ send }) => retry(send));
      for (const { send } of open) send.lastTry = ++writer.tries;
    }
  }

  async #write(writer: Party) {
    const { burst, topicShare, pauseMs } = this.#options;
    const { random } = writer;
    const target = () => (random(100) < topicShare * 100 ? undefined : this.#readers[random(this.#readers.length)]);
    while (this.#phase === "writing") {
      const drafts = Array.from({ length: 1 + random(burst) }, () => this.#draft(writer, target()));
      // Some callers give up on a message in doubt, and others insist.
      const insists = random(3) > 0;
      await this.#deliver(writer, drafts, ({ outcome }) => insists && outcome === "unknown");
      await sleep(pauseMs);
    }
    const last = [undefined, ...this.#readers].map((reader) => this.#draft(writer, reader));
    for (const { send } of last) for (const name of send.recipients) this.#awaited.get(name)?.add(send.payload);
    await this.#deliver(writer, last, () => true);
    for (const [name, awaited] of this.#awaited) {
      for (const { send } of last) if (!send.recipients.includes(name)) awaited.delete(send.payload);
    }
  }

  /** Repeats a call until it works, or the load is closed. */
  async #insist<T>(call: () => Promise<T>) {
    while (this.#phase !== "closed") {
      try {
        return await call();
      } catch (error) {
        this.#lastError = error;
        await sleep(RETRY_PAUSE_MS);
      }
    }
    return undefined;
  }

  /** Each batch is acknowledged before the next is read, so whatever comes twice was there twice or came back. */
  async #read({ name, bus, random }: Party, live: boolean) {
    const mail: Message[] = [];
    const awaited = new Set<unknown>();
    this.history.mail.set(name, mail);
    this.#awaited.set(name, awaited);
    if (!live) await once(this.#events, "ending");
    let since: string | undefined;
    for (;;) {
      const complete = this.#phase === "draining" && awaited.size === 0;
      const input = { since, limit: 100 + random(400) };
      const batch = await this.#insist(() => bus.receive(input, NO_RETRY));
      if (!batch || (complete && batch.messages.length === 0 && !batch.more)) return;
      mail.push(...batch.messages);
      for (const { payload } of batch.messages) awaited.delete(payload);
      since = batch.cursor;
      await this.#insist(() => bus.call("ack", { cursor: batch.cursor }, NO_RETRY));
      // Polling works on a hub whose clock a test holds still.
      if (!batch.more) await sleep(RETRY_PAUSE_MS);
    }
  }

  /** Only doubts at the reader's own hub count: it must weed out the copies that other hubs have made. */
  readonly #spareCopies: SpareCopies = (reader, send, msgGroup) => {
    const { site } = this.#readers.find(({ name }) => name === reader) as Party;
    if ((site.duplicates ?? this.#options.duplicates) === "none") return 0;
    const writer = this.#writers.find(({ name }) => name === send.writer) as Party;
    return writer.site.hubId === site.hubId ? send.doubts : (site.relayDoubts?.(msgGroup) ?? 0);
  };

  /** Once every fault is healed: stops the writers, drains the mailboxes and checks them. */
  async finish(): Promise<Report> {
    const { drainMs, seed } = this.#options;
    const deadline = setTimeout(() => void this.close(), drainMs);
    this.#phase = "sealing";
    this.#events.emit("ending");
    await this.#writing;
    const recovered = this.#phase === "sealing";
    if (recovered) this.#phase = "draining";
    await this.#reading;
    clearTimeout(deadline);
    await this.close();
    if (!recovered) throw new Error(`sends still fail after ${drainMs} ms (seed ${seed})`, { cause: this.#lastError });

    const totals = { accepted: 0, refused: 0, unknown: 0 };
    for (const { outcome } of this.history.sends.values()) totals[outcome]++;
    const mailboxes = [...this.history.mail.values()];
    const received = mailboxes.flat().length;
    const copies = received - mailboxes.flatMap((mail) => [...new Set(mail.map(({ payload }) => payload))]).length;
    return { seed, ...totals, doubts: this.tries.unknown, received, copies, anomalies: this.anomalies() };
  }

  anomalies() {
    return check(this.history, this.#spareCopies);
  }

  /** `finish`, which throws if a promise was broken. */
  async verify() {
    const report = await this.finish();
    const { anomalies, ...totals } = report;
    if (anomalies.length === 0) return report;
    const lines = anomalies.slice(0, 20).map(({ kind, reader, detail }) => `${kind} at ${reader}: ${detail}`);
    const heading = `${anomalies.length} broken promises with FAULT_SEED=${totals.seed} ${JSON.stringify(totals)}`;
    throw new Error([heading, ...lines].join("\n"), { cause: this.#lastError });
  }

  /** Ends the traffic without a check. */
  async close() {
    this.#phase = "closed";
    this.#events.emit("ending");
    await Promise.all([...this.#writers, ...this.#readers].map(({ bus }) => bus.close()));
  }
}
