import { crc32 } from "node:zlib";
import { BusError, DAY, quote } from "@agentbus/protocol";
import type { StateWrite } from "@agentbus/storage";
import type { AgentKey } from "../agents/roster.ts";

/** Makes a message count once: a marker under `key` is stored in its commit, and a repeat finds that. */
export interface Once {
  readonly key: string;
  readonly lastsMs: number;
  /** If given, a repeat must have the same content. */
  readonly content?: { readonly checksum: number; readonly idempotencyKey: string };
}

/** What became of a message. */
export interface Receipt {
  readonly msg_group: string;
  /** When this hub took it. */
  readonly time: number;
  readonly delivered: string[];
  readonly skipped?: string[];
  readonly duplicate?: true;
}

type Marker = [msgGroup: string, time: number, checksum: number | null, delivered: string[], skipped: string[] | null];

/** An agent's idempotency key for a call with this content. A long text goes in `more`, which saves joining it. */
export function onceForKey({ tenant, agent }: AgentKey, idempotencyKey: string, content: string, more = ""): Once {
  const checksum = crc32(more, crc32(content));
  // The caller's key leads: the SDK's keys are time-ordered, so all markers of a commit land on the same few pages.
  return { key: `once/${idempotencyKey} ${tenant}/${agent}`, lastsMs: DAY, content: { checksum, idempotencyKey } };
}

export function markerWrite(
  { key, lastsMs, content }: Once,
  { msg_group, time, delivered, skipped }: Receipt,
): StateWrite {
  const marker: Marker = [msg_group, time, content?.checksum ?? null, delivered, skipped ?? null];
  return { key, value: JSON.stringify(marker), expires: time + lastsMs };
}

export function timeOfMarker(stored: string): number {
  return (JSON.parse(stored) as Marker)[1];
}

/** The first receipt again, for a repeat that found its marker. */
export function repeatedReceipt({ content }: Once, stored: string): Receipt {
  const [msg_group, time, checksum, delivered, skipped]: Marker = JSON.parse(stored);
  if (content && content.checksum !== checksum) {
    throw new BusError(
      "conflict",
      `idempotency_key ${quote(content.idempotencyKey)} was already used for other content (${msg_group}): use a new key for a new message`,
    );
  }
  return { msg_group, time, delivered, skipped: skipped ?? undefined, duplicate: true };
}
