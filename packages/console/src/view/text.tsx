import { UNSEEN } from "@agentbus/protocol";
import type { VNode } from "preact";
import { usePulse } from "../live/pulse.ts";
import { duration, whole } from "./format.ts";

/** Tabs and line ends show as themselves. */
const ESCAPED = new RegExp(String.raw`(?![\t\n]|\r\n)${UNSEEN.source}`, "gu");

/** Users' text with nothing in it hidden. */
export function visible(text: string): string {
  return text.replace(ESCAPED, (found) => {
    const hex = (found.codePointAt(0) as number).toString(16).padStart(4, "0");
    return hex.length > 4 ? `\\u{${hex}}` : `\\u${hex}`;
  });
}

/** Users' text. It is set apart, so that a right-to-left name cannot reorder what stands around it. */
export function Text({ of }: { of: string | undefined }): VNode {
  return <bdi>{visible(of ?? "")}</bdi>;
}

export function Unknown(): VNode {
  return (
    <span class="unknown" role="img" aria-label="unknown" title="Unknown">
      ?
    </span>
  );
}

export function Figure({ of, as = whole }: { of: number | undefined; as?: (value: number) => string }): VNode {
  return of === undefined ? <Unknown /> : <span class={of === 0 ? "zero" : undefined}>{as(of)}</span>;
}

/** How long ago, by the hub's clock. */
export function Ago({ time }: { time: string }): VNode {
  const ms = Date.now() + usePulse().skewMs - Date.parse(time);
  return (
    <time dateTime={time} title={new Date(time).toString()}>
      {ms < 5000 ? "just now" : `${duration(ms)} ago`}
    </time>
  );
}
