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
  return { ...(content as EntryContent), stamp, time, position: { stamp, serial, ordinal } };
}
