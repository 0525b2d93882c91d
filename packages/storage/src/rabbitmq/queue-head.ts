// The start of a mailbox, as deliveries that the hub holds unacknowledged.
//
// Deliveries that go back to a quorum queue return before all others, but not always in their old order: a channel's
// consumers give theirs back in any order, and a partial return goes behind an earlier one. Acknowledging "up to" in a
// wrong order would lose mail. So redelivered messages wait unsorted until all have come, and are then put in order by
// their serials. The price is that the first read after a return fetches everything that was held before.

import { MIB } from "@agentbus/protocol";
import type { Message } from "amqplib";
import type { EntryContent } from "../bus-log.ts";
import { decodeEntry, derivedStamp } from "../record-codec.ts";
import type { Gap, QueueRecord } from "./queue-records.ts";
import { serialOf } from "./sequence.ts";

/** Past this, one mailbox keeps the places of further records but not their bodies. */
const MAX_BYTES = 32 * MIB;
const SLOT_BYTES = 250;

/** A consumer's unsettled deliveries, which count against its prefetch. */
export interface Credit {
  used: number;
}

export interface Slot {
  /** A record's own. Anything else takes that of the record before it. */
  serial: string;
  stamp: string;
  readonly time: number;
  readonly type: EntryContent["type"];
  readonly bytes: number;
  /** Missing from a record whose body was let go. */
  content: EntryContent | undefined;
  delivery: { readonly tag: number; readonly credit: Credit } | undefined;
}

function slotOf(message: Message, isDeadQueue: boolean, now: number): Slot {
  const entry = decodeEntry(message.content, undefined, { place: "", time: now });
  const { "x-first-death-queue": queue, "x-first-death-reason": reason } = message.properties.headers ?? {};
  const { stamp, time } = entry;
  const removedByBroker = isDeadQueue && reason;
  if (entry.type === "record" && !removedByBroker) {
    const serial = serialOf(message) ?? "";
    return { serial, stamp, time, type: "record", bytes: entry.bytes, content: entry, delivery: undefined };
  }
  const text = message.content.toString();
  const raw = removedByBroker ? `RabbitMQ removed from ${queue} (${reason}): ${text}` : text;
  const content = { type: "undecodable", raw } as const;
  return { serial: "", stamp, time, type: "undecodable", bytes: raw.length, content, delivery: undefined };
}

export class QueueHead {
  /** In the mailbox's order. */
  slots: Slot[] = [];
  /** The messages here, sorted or not. */
  held = 0;
  /** The memory that they take. */
  bytes = 0;
  /** Deliveries that went back to the queue and have not come again. */
  returned = 0;
  #unsorted: Slot[] = [];
  #sawFirstDelivery = false;
  /** Records that went back only so that their bodies come again. They keep their places. */
  readonly #awaited = new Map<string, Slot>();
  #placedGaps = 0;
  #placedForeign = 0;

  constructor(
    private readonly record: QueueRecord,
    private readonly isDeadQueue: boolean,
  ) {}

  /** Whether nothing that is known to be coming or waiting belongs in `slots`. */
  get isSettled(): boolean {
    return this.#unsorted.length === 0 && this.returned === 0 && this.#awaited.size === 0;
  }

  get awaitsBodies(): boolean {
    return this.#awaited.size > 0;
  }

  add(message: Message, credit: Credit, now: number): void {
    const slot = slotOf(message, this.isDeadQueue, now);
    slot.delivery = { tag: message.fields.deliveryTag, credit };
    credit.used++;
    const awaited = this.#awaited.get(slot.serial);
    if (awaited) {
      this.#awaited.delete(slot.serial);
      Object.assign(awaited, slot);
      this.bytes += slot.bytes;
      return;
    }
    this.held++;
    this.bytes += SLOT_BYTES + slot.bytes;
    if (this.bytes > MAX_BYTES) this.#dropBody(slot);
    if (message.fields.redelivered) this.returned = Math.max(0, this.returned - 1);
    else if (this.#unsorted.length === 0 && this.returned === 0) {
      this.#place(slot);
      return;
    }
    // A classic queue restores the order itself, so any of its messages shows that no earlier one is to come.
    this.#sawFirstDelivery ||= !message.fields.redelivered || this.record.type === "classic";
    this.#unsorted.push(slot);
  }

  /** Places the unsorted messages if no earlier one can still come. The queue holds at most `total`. */
  sort(total: number): void {
    if (this.#unsorted.length === 0 || this.returned > 0 || !(this.#sawFirstDelivery || this.held >= total)) return;
    const arrived = this.#unsorted;
    const serials = arrived.map(({ serial }) => serial).filter(Boolean);
    // What has no serial goes first once the order is in doubt: a cursor that names it then covers too little.
    if (serials.some((serial, index) => serial < (serials[index - 1] ?? ""))) {
      arrived.sort((a, b) => Number(a.serial > b.serial) - Number(a.serial < b.serial));
    }
    this.#unsorted = [];
    this.#sawFirstDelivery = false;
    for (const slot of arrived) this.#place(slot);
  }

  /** The queue has nothing more: what was expected back is gone. */
  reachedEnd(): void {
    if (this.#awaited.size > 0) {
      this.slots = this.slots.filter((slot) => slot.delivery || slot.type === "gap");
      this.held -= this.#awaited.size;
      this.bytes -= this.#awaited.size * SLOT_BYTES;
      this.#awaited.clear();
    }
    this.returned = 0;
    this.sort(0);
  }

  /** Places the gaps that stand before the record with this serial, or all of them. */
  placeGaps(before?: string): void {
    for (; this.#placedGaps < this.record.gaps.length; this.#placedGaps++) {
      const { stamp, time, count, after } = this.record.gaps[this.#placedGaps] as Gap;
      if (before !== undefined && after >= before) return;
      const content = { type: "gap", count } as const;
      this.slots.push({ serial: after, stamp, time, type: "gap", bytes: 0, content, delivery: undefined });
    }
  }

  /** Removes the first slots, as acknowledged. Gives their delivery tags, and whether the record has changed. */
  remove(count: number): { tags: number[]; recordChanged: boolean } {
    const removed = this.slots.splice(0, count);
    let recordChanged = false;
    for (const slot of removed) {
      recordChanged ||= slot.type !== "record";
      if (slot.type === "gap") {
        this.record.gaps.shift();
        this.#placedGaps--;
        continue;
      }
      if (slot.type === "undecodable") {
        this.record.foreign++;
        this.#placedForeign--;
      }
      this.held--;
      this.bytes -= SLOT_BYTES + (slot.content ? slot.bytes : 0);
    }
    return { tags: settle(removed), recordChanged };
  }

  /** Makes room for a reader that has paged past the first `count` slots. */
  dropBodiesBefore(count: number): void {
    if (this.bytes > MAX_BYTES / 2) for (const slot of this.slots.slice(0, count)) this.#dropBody(slot);
  }

  /** Gives the tags to hand back so that these slots' bodies are delivered again. */
  awaitBodies(slots: readonly Slot[]): number[] {
    for (const slot of slots) this.#awaited.set(slot.serial, slot);
    return settle(slots);
  }

  /** Forgets every delivery, as going back to the queue, and gives their tags. */
  clear(): number[] {
    const tags = settle([...this.slots, ...this.#unsorted]);
    this.returned += this.held;
    this.slots = [];
    this.#unsorted = [];
    this.#awaited.clear();
    this.#sawFirstDelivery = false;
    this.held = this.bytes = this.#placedGaps = this.#placedForeign = 0;
    return tags;
  }

  #place(slot: Slot): void {
    if (slot.serial) this.placeGaps(slot.serial);
    else slot.serial = this.slots.at(-1)?.serial ?? "";
    if (slot.type === "undecodable") {
      slot.stamp = derivedStamp(`${this.record.foreign + this.#placedForeign++} ${slot.stamp}`);
    }
    this.slots.push(slot);
  }

  #dropBody(slot: Slot): void {
    // Only a record can be told by its serial when it comes again.
    if (slot.type !== "record" || !slot.serial || !slot.content) return;
    slot.content = undefined;
    this.bytes -= slot.bytes;
  }
}

function settle(slots: readonly Slot[]): number[] {
  const tags: number[] = [];
  for (const slot of slots) {
    if (!slot.delivery) continue;
    slot.delivery.credit.used--;
    tags.push(slot.delivery.tag);
    slot.delivery = undefined;
  }
  return tags;
}
