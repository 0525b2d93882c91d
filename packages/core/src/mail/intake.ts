import {
  BusError,
  formatTime,
  quote,
  RESERVED_SENDER,
  splitAddress,
  timeOfId,
  timeOrderedId,
} from "@agentbus/protocol";
import { type Mailbox, mailbox, type StateWrite } from "@agentbus/storage";
import { isDiskLow, lowDisk } from "../disk.ts";
import type { Parts } from "../parts.ts";
import type { Delivery } from "./deliveries.ts";
import { markerWrite, type Once, type Receipt, repeatedReceipt } from "./once.ts";
import { type Content, checkContent, type Header, messageRecord, messageText } from "./stored-message.ts";
import { tally } from "./tally.ts";

// The one way in. Messages queue in the order of the calls and are taken a batch per turn of the event loop: look up
// their markers, then for each in turn policy → routers → limits, then one commit, then wake the readers. The next batch
// starts while the last is still being stored, and storage keeps the commits in order.

export interface Submission extends Content {
  readonly tenant: string;
  /** A new message gets its id and time here, so that ids are in the order of the log. */
  readonly header: Omit<Header, "msg_group" | "created"> & Partial<Header>;
  readonly once?: Once;
  /** Stored in the same commit as the message, if that is accepted. */
  readonly stateWrites?: readonly StateWrite[];
  /** Outboxes besides those that the routers name, for a message in transit. */
  readonly onward?: readonly Mailbox[];
  readonly series?: Series;
}

/** Messages that are submitted in one tick and retried in order: after one that breaks it, none is stored. */
export interface Series {
  isBrokenBy(error: unknown, header: Submission["header"]): boolean;
  /** What broke it. The rest are refused with the same. */
  failure?: unknown;
}

/** Says which mailboxes a message goes to. It may refuse the message by throwing a `BusError`. */
export type Router = (tenant: string, header: Header) => readonly Mailbox[];

interface Pending {
  readonly submission: Submission;
  resolve(receipt: Receipt): void;
  reject(error: unknown): void;
  /** What it was resolved with. */
  receipt?: Receipt;
}

interface Batch {
  readonly began: number;
  readonly pending: Pending[];
  /** The marker keys of its messages. */
  readonly keys: Set<string>;
  /** Messages with one of those keys, which wait for its outcome. */
  readonly repeats: Pending[];
}

interface Admitted {
  readonly pending: Pending;
  readonly header: Header;
  readonly body: string;
  readonly receipt: Receipt;
}

type IntakeParts = Pick<
  Parts,
  "context" | "deliveries" | "subscriptions" | "missed" | "volume" | "feed" | "journal" | "doubts"
>;

export class Intake {
  readonly #routers: Router[] = [];
  #gathering: Batch | undefined;
  /** The batches that have yet to settle, the gathering one last. */
  #batches: Batch[] = [];
  #lookingUp = false;

  constructor(private readonly parts: IntakeParts) {}

  addRouter(router: Router): void {
    this.#routers.push(router);
  }

  /** Resolves once the message is stored in every mailbox that the receipt lists. */
  accept(submission: Submission): Promise<Receipt> {
    return new Promise((resolve, reject) => {
      this.#checkContent(submission);
      this.#enqueue({ submission, resolve, reject, receipt: undefined });
    });
  }

  /** Shows a message to those who follow its topic live, and stores nothing. Gives its id. */
  announce(submission: Submission): string {
    this.#checkContent(submission);
    const header = this.#authorise(submission, this.parts.context.clock.now());
    this.parts.feed.publish(submission.tenant, header, messageText(header, submission));
    return header.msg_group;
  }

  #checkContent(submission: Submission): void {
    try {
      if (submission.header.sender !== RESERVED_SENDER) checkContent(submission, this.parts.context.limits);
    } catch (error) {
      this.parts.context.events.emit("intake", tally([{ submission }]), 0);
      throw error;
    }
  }

  #enqueue(pending: Pending): void {
    const key = pending.submission.once?.key;
    const earlier = key === undefined ? undefined : this.#batches.find(({ keys }) => keys.has(key));
    if (earlier) return void earlier.repeats.push(pending);
    if (!this.#gathering) {
      this.#gathering = { began: performance.now(), pending: [], keys: new Set(), repeats: [] };
      this.#batches = [...this.#batches, this.#gathering];
      if (!this.#lookingUp) setImmediate(this.#pump);
    }
    this.#gathering.pending.push(pending);
    if (key !== undefined) this.#gathering.keys.add(key);
  }

  #finish(batch: Batch): void {
    this.parts.context.events.emit("intake", tally(batch.pending), performance.now() - batch.began);
    this.#batches = this.#batches.filter((other) => other !== batch);
    for (const repeat of batch.repeats) this.#enqueue(repeat);
  }

  #fail(batch: Batch, error: unknown): void {
    for (const { reject } of batch.pending) reject(error);
    this.#finish(batch);
  }

  readonly #pump = async (): Promise<void> => {
    this.#lookingUp = true;
    for (let batch = this.#gathering; batch; batch = this.#gathering) {
      this.#gathering = undefined;
      try {
        this.#store(batch, await this.parts.context.storage.state.get([...batch.keys]));
      } catch (error) {
        this.#fail(batch, error);
      }
    }
    this.#lookingUp = false;
  };

  #store(batch: Batch, markers: readonly (string | undefined)[]): void {
    const { context, deliveries, feed, journal, doubts } = this.parts;
    const diskIsLow = isDiskLow(context);
    const time = context.clock.now();
    const delivery = deliveries.begin();
    const admitted: Admitted[] = [];
    let nextMarker = 0;
    for (const pending of batch.pending) {
      const { once, header, series } = pending.submission;
      const marker = once && markers[nextMarker++];
      try {
        if (series?.failure !== undefined) throw series.failure;
        if (once && marker !== undefined) answer(pending, repeatedReceipt(once, marker));
        else if (diskIsLow && header.sender !== RESERVED_SENDER) throw lowDisk(context);
        else admitted.push(this.#admit(pending, delivery, time));
      } catch (error) {
        if (series?.isBrokenBy(error, header)) series.failure ??= error;
        pending.reject(error);
      }
    }
    const checkpoint = admitted.length > 0 && doubts.checkpoint(time, batch.keys.size > 0);
    if (checkpoint) delivery.write(checkpoint);
    const hopeless = context.storage.log.outage !== undefined;
    delivery.commit().then(
      () => {
        for (const { pending, header, body, receipt } of admitted) {
          answer(pending, receipt);
          journal.noteRecent(pending.submission.tenant, header);
          feed.publish(pending.submission.tenant, header, body);
        }
        this.#finish(batch);
      },
      (error) => {
        const keyed = admitted.filter(({ pending }) => mayChangeId(pending.submission));
        doubts.note(
          keyed.map(({ header }) => header.msg_group),
          hopeless,
        );
        this.#fail(batch, error);
      },
    );
  }

  #authorise({ tenant, header, once }: Submission, time: number): Header {
    const { sender, to, topic, scope } = header;
    if (sender !== RESERVED_SENDER)
      this.parts.context.policy.check({ gate: "bus.send", tenant, agent: sender, to, topic, scope });
    const msg_group = header.msg_group ?? (once ? this.parts.doubts.idFor(once, time) : timeOrderedId(time));
    const { created = formatTime(time), reply_to, thread, quiet, replayed, federated_from } = header;
    // Spelled out: a spread followed by more keys takes V8 twenty times as long.
    return { msg_group, sender, to, topic, scope, created, reply_to, thread, quiet, replayed, federated_from };
  }

  #admit(pending: Pending, delivery: Delivery, time: number): Admitted {
    const { submission } = pending;
    const { tenant, once, stateWrites = [] } = submission;
    const header = this.#authorise(submission, time);
    // The hub's own messages report on work that it has accepted, so limits do not stop them.
    const limited = header.sender !== RESERVED_SENDER;
    const mailboxes: Mailbox[] = [];
    const full: Mailbox[] = [];
    const delivered: string[] = [];
    for (const target of this.#route(tenant, header, submission.onward)) {
      if (target.kind !== "topic" && limited) delivery.requireRoom(target);
      if (target.kind === "topic" && !delivery.hasRoom(target)) full.push(target);
      else {
        mailboxes.push(target);
        if (target.kind !== "outbox") delivered.push(target.name);
      }
    }
    const body = messageText(header, submission);
    const record = messageRecord(tenant, header, body, mailboxes, time);
    this.parts.context.storage.log.checkSize?.(record);
    const volumeWrite = this.parts.volume.spend(record, limited);

    // Nothing below can refuse the message.
    const skipped = full.length > 0 ? full.map(({ name }) => name) : undefined;
    const receipt = { msg_group: header.msg_group, time, delivered, skipped };
    delivery.add(record);
    if (volumeWrite) delivery.write(volumeWrite);
    if (once) delivery.write(markerWrite(once, receipt));
    if (
      !this.parts.context.storage.commitsAtomically &&
      mayChangeId(submission) &&
      timeOfId(header.msg_group) !== time
    ) {
      delivery.write(this.parts.journal.lateWrite(tenant, receipt));
    }
    if (header.reply_to && header.to) delivery.write(this.parts.journal.replyWrite(tenant, header, time));
    for (const target of full) delivery.write(this.parts.missed.add(target, 1));
    for (const write of stateWrites) delivery.write(write);
    return { pending, header, body, receipt };
  }

  /** Throws what a message with this header would get if it has nowhere to go. */
  checkRoute(tenant: string, header: Submission["header"]): void {
    this.#route(tenant, { ...header, msg_group: "", created: "" }, undefined);
  }

  #route(tenant: string, header: Header, onward: readonly Mailbox[] | undefined): Mailbox[] {
    const { sender, to = "", topic, scope } = header;
    const { hub } = splitAddress(to);
    if (hub !== undefined && scope !== "commons") {
      throw new BusError(
        "not_commons",
        `${quote(to)} is at another hub, and private messages stay home: set scope to "commons"`,
      );
    }
    const targets: Mailbox[] = [];
    for (const router of this.#routers) for (const target of router(tenant, header)) targets.push(target);
    if (onward) targets.push(...onward);
    if (topic !== undefined) {
      for (const target of this.parts.subscriptions.mailboxesFor(tenant, topic, scope)) {
        if (target.name !== sender) targets.push(target);
      }
    } else if (hub === undefined) targets.push(mailbox(tenant, "direct", to));
    else if (targets.length === 0) {
      throw new BusError(
        "unknown_hub",
        `no link of this tenant leads to the hub ${quote(hub)}: check its id with the hub's operator`,
      );
    }
    return targets;
  }
}

/** Whether it can be retried, and leaves its id to this hub. */
function mayChangeId({ once, header }: Submission): boolean {
  return once !== undefined && header.msg_group === undefined;
}

function answer(pending: Pending, receipt: Receipt): void {
  pending.receipt = receipt;
  pending.resolve(receipt);
}
