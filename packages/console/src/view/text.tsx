import type { VNode } from "preact";
import { usePulse } from "../live/pulse.ts";
import { duration, whole } from "./format.ts";

/** What a browser would hide or obey: control characters, but for tabs and line ends, and changes of direction. */
const UNSEEN = /(?![\t\n]|\r\n)[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Users' text with nothing in it hidden. */
export function visible(text: string): string {
  return text.replace(UNSEEN, (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`);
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
