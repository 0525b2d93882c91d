import { crc32 } from "node:zlib";
import { BusError, quote } from "@agentbus/protocol";
import type { AgentKey } from "../agents/roster.ts";

/** What one batch covered: the stamp of its last entry from each mailbox, and how many missed messages it told of. */
export interface Cursor {
  direct?: string;
  topic?: string;
  missed?: { run: string; total: number };
}

const CHECK_DIGITS = 5;

/** Ties a cursor to its agent, and catches one that was copied wrongly. It guards nothing: the token does that. */
function checkOf({ tenant, agent }: AgentKey, parts: string): string {
  return `c${crc32(`${tenant}/${agent} ${parts}`).toString(32).padStart(CHECK_DIGITS, "0").slice(-CHECK_DIGITS)}`;
}

/** `CHECK-DIRECT-TOPIC-RUN-TOTAL`, without the empty parts at its end. */
export function formatCursor(owner: AgentKey, { direct = "", topic = "", missed }: Cursor): string {
  const parts = `-${direct}-${topic}-${missed?.run ?? ""}-${missed?.total ?? ""}`.replace(/-+$/, "");
  return checkOf(owner, parts) + parts;
}

export function parseCursor(owner: AgentKey, text: string | undefined): Cursor {
  if (text === undefined) return {};
  const parts = text.slice(CHECK_DIGITS + 1);
  if (text !== checkOf(owner, parts) + parts) {
    throw new BusError(
      "invalid_cursor",
      `${quote(text)} is not a cursor that ${quote(owner.agent)} was given: pass the cursor of its own last receive, or none to read from its first unread message`,
    );
  }
  const [, direct, topic, run, total] = parts.split("-");
  return {
    direct: direct || undefined,
    topic: topic || undefined,
    missed: run ? { run, total: Number(total) } : undefined,
  };
}
