import type { Entry, EntryContent } from "../bus-log.ts";
import type { Slot } from "./queue-head.ts";

/** It holds no delivery tag, so it outlives the channel that its entry came by. */
export interface Position {
  readonly stamp: string;
  readonly serial: string;
  /** Its place among the mailbox's entries since the log opened. A hint: losses and undone acks shift it. */
  readonly ordinal: number;
}

/** The slot must have its content. */
export function entryOf({ content, stamp, serial, time }: Slot, ordinal: number): Entry<Position> {
  const position = { stamp, serial, ordinal };
  // Spelled out for records, since a spread followed by more keys is slow.
  if (content?.type === "record")
    return { type: "record", stamp, time, body: content.body, bytes: content.bytes, position };
  return { ...(content as EntryContent), stamp, time, position };
}
