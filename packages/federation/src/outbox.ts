import { type Header, headerOf, type Mailbox, type Parts, type Readable, withHeader } from "@agentbus/core";
import { DAY, MIB, quote, RawJson, randomTag } from "@agentbus/protocol";
import { MAX_RELAYED, type RelayResult } from "@agentbus/protocol/actions";
import type { Peers } from "./peers.ts";
import type { Return, Returns } from "./returns.ts";
import { carries, TRAVEL_MS } from "./routes.ts";

const BYTES_PER_MESSAGE = (2 * MIB) / MAX_RELAYED;
export const MOST_REASON_CHARACTERS = 500;

/** An entry at the head of an outbox: one to send, or one that has come to the end of its way here. */
type Item = { entry: Readable; header: Header; text: string } | { entry: Readable; ended: Return };

/** The head of an outbox, on its way to the peer. It stays in the outbox until it is settled. */
export interface Batch {
  readonly id: string;
  readonly items: readonly Item[];
  /** The JSON array of the messages to send, and their ids. */
  readonly messages: RawJson;
  readonly ids: readonly string[];
}

/** The sending end of one link for one tenant. */
export class Outbox {
  constructor(
    private readonly parts: Parts,
    private readonly peers: Peers,
    private readonly returns: Returns,
    private readonly mailbox: Mailbox,
  ) {}

  /** The next batch of up to `limit` messages, and bytes in proportion, once there is one or the wait is over. */
  next(limit: number, waitMs: number, signal: AbortSignal | undefined): Promise<Batch | undefined> {
    const wait = { keys: [this.mailbox.key], ms: waitMs, signal };
    return this.parts.waiters.until(() => this.#head(limit), Boolean, wait);
  }

  /** Makes dead letters of what can no longer travel from the head. */
  async clearEnded(): Promise<void> {
    await this.#head(1);
  }

  async #head(limit: number): Promise<Batch | undefined> {
    for (let size = limit; ; size = MAX_RELAYED) {
      const entries = await this.parts.mailboxes.read(this.mailbox, size, size * BYTES_PER_MESSAGE);
      if (entries.length === 0) return undefined;
      const items = entries.map((entry) => this.#itemOf(entry));
      const firstToSend = items.findIndex((item) => "text" in item);
      if (firstToSend === 0) return size === limit ? batchOf(items) : this.#head(limit);
      await this.settle(batchOf(firstToSend < 0 ? items : items.slice(0, firstToSend)), []);
    }
  }

  #itemOf(entry: Readable): Item {
    const { hubId, clock } = this.parts.context;
    const { tenant, name } = this.mailbox;
    const ended = (reason: Return["reason"], detail: string): Item => ({ entry, ended: { entry, reason, detail } });
    if (entry.type === "gap") return ended("undecodable", `the broker lost ${entry.count} messages of this outbox`);
    const header = headerOf(entry.body);
    const peer = this.peers.get(name);
    // The terms are checked again, since they may have been narrowed while the message waited.
    if (!peer) return ended("link_expired", `the link from ${hubId} to ${name} was removed`);
    if (!carries(peer, tenant, header)) {
      return ended("link_expired", `the link from ${hubId} to ${name} no longer carries it`);
    }
    if (clock.now() - (header.replayed ? entry.time : Date.parse(header.created)) > TRAVEL_MS) {
      return ended("link_expired", `it did not cross from ${hubId} to ${name} within ${TRAVEL_MS / DAY} days`);
    }
    const { sender, federated_from: path } = header;
    const leaving = {
      ...header,
      sender: path ? sender : `${sender}@${hubId}`,
      federated_from: [...(path ?? []), hubId],
    };
    return { entry, header, text: `{"tenant":"${tenant}",${withHeader(entry.body, leaving).slice(1)}` };
  }

  /** Acknowledges the batch up to its first `retry`, and gives that. Refused messages become dead letters first. */
  async settle({ items, ids }: Batch, results: readonly RelayResult[]): Promise<RelayResult | undefined> {
    const { mailboxes, context } = this.parts;
    const returned: Return[] = [];
    let last: Readable | undefined;
    let retry: RelayResult | undefined;
    let sent = 0;
    for (const item of items) {
      if ("ended" in item) returned.push(item.ended);
      else {
        const msg_group = ids[sent] as string;
        const result = results[sent++];
        if (result?.msg_group !== msg_group) {
          retry = { msg_group, status: "retry", reason: `the peer gave no result for ${quote(msg_group)}` };
        } else if (result.status === "retry") retry = result;
        else if (result.status === "refused") {
          const detail = result.reason?.slice(0, MOST_REASON_CHARACTERS) ?? "the peer gave no reason";
          returned.push({ entry: item.entry, reason: "peer_refused", detail, filtered: result.filtered });
        }
        if (retry) break;
      }
      last = item.entry;
    }
    if (returned.length > 0) await this.returns.file(this.mailbox, returned);
    if (!last) return retry;
    mailboxes.handOut(this.mailbox, last);
    // An ack that is lost only repeats a batch, which the peer's markers absorb, so the next need not wait for it.
    const { stored } = await mailboxes.ack(this.mailbox, last.stamp);
    stored.catch((error) => context.events.emit("fault", { during: "acknowledging an outbox", error }));
    return retry;
  }
}

function batchOf(items: readonly Item[]): Batch {
  const toSend = items.filter((item) => "text" in item);
  const messages = RawJson.list(toSend.map(({ text }) => text));
  return { id: randomTag(), items, messages, ids: toSend.map(({ header }) => header.msg_group) };
}
