import type { VNode } from "preact";
import { usePulse } from "../live/pulse.ts";
import { duration, whole } from "./format.ts";

/** A joiner or variation selector where scripts and emoji need one. A run of them could spell out words. */
const SHAPING = /(?<=\P{DI})\p{VS}|(?<=\P{DI}\p{VS}?)\p{Join_Control}/u;
/** What a browser would hide or obey, but for tabs and line ends. A model reads all of it. */
const UNSEEN = new RegExp(String.raw`(?![\t\n]|\r\n|${SHAPING.source})[\p{Cc}\p{DI}\p{Zl}\p{Zp}\ufff9-\ufffb]`, "gu");

/** Users' text with nothing in it hidden. */
export function visible(text: string): string {
  return text.replace(UNSEEN, (found) => {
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
