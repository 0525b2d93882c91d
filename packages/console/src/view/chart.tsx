import { MINUTE } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { GAP_MS, KEPT_MS, type Sample, usePulse } from "../live/pulse.ts";
import { brief, clockTime, duration, labelOf } from "./format.ts";
import { Card } from "./layout.tsx";
import { Figure } from "./text.tsx";

type Series = Exclude<keyof Sample, "time">;

const SPANS_MS = [MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE];

/** The least round number that is at least `value`, and has a round half. */
function roundAbove(value: number): number {
  const unit = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return unit * ([2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** The stretches in which a figure was known. A line is never drawn across the rest. */
function stretches(samples: readonly Sample[], name: Series): Sample[][] {
  const found: Sample[][] = [];
  samples.forEach((sample, index) => {
    if (sample[name] === undefined) return;
    const before = samples[index - 1];
    if (before?.[name] === undefined || sample.time - before.time > GAP_MS) found.push([]);
    found.at(-1)?.push(sample);
  });
  return found;
}

/** Figures since the page was opened. The legend has their values now, or under the pointer. */
export function Chart({ title, series }: { title: string; series: readonly Series[] }): VNode {
  const { samples, value } = usePulse();
  const [pointer, setPointer] = useState<number>();
  const now = (value && samples.at(-1)?.time) || Date.now();
  const span = SPANS_MS.find((ms) => ms >= now - (samples[0]?.time ?? now)) ?? KEPT_MS;
  const top = roundAbove(Math.max(0, ...samples.flatMap((sample) => series.map((name) => sample[name] ?? 0))));
  const xOf = ({ time }: Sample): number => 100 - ((now - time) / span) * 100;
  const pointed = pointer === undefined ? undefined : samples.findLast((sample) => xOf(sample) <= pointer);
  const told = pointed ?? (value && samples.at(-1));

  return (
    <Card title={title} aside={<span class="faint">{pointed && clockTime(pointed.time)}</span>}>
      <ul class="legend">
        {series.map((name) => (
          <li key={name} class={`series-${name}`}>
            {labelOf(name)} <Figure of={told?.[name]} as={brief} />
          </li>
        ))}
      </ul>
      <div class="chart">
        <div class="chart-scale">
          {[top, top / 2, 0].map((mark) => (
            <span key={mark}>{brief(mark)}</span>
          ))}
        </div>
        <svg
          viewBox="0 0 100 100"
          preserveAspectRatio="none"
          role="img"
          aria-label={`${title}, over the last ${duration(span)}`}
          onPointerMove={({ offsetX, currentTarget }) => setPointer((offsetX / currentTarget.clientWidth) * 100)}
          onPointerLeave={() => setPointer(undefined)}
        >
          <path class="grid" d={`M0 0H100M0 50H100M0 100H100${pointed ? `M${xOf(pointed)} 0V100` : ""}`} />
          {series.toReversed().flatMap((name) =>
            stretches(samples, name).map((stretch) => {
              const line = stretch.map((each) => `${xOf(each)} ${100 - ((each[name] ?? 0) / top) * 100}`).join("L");
              return (
                <g class={`series-${name}`}>
                  <path class="area" d={`M${line}V100H${xOf(stretch[0] as Sample)}z`} />
                  <path class="line" d={`M${line}h0`} />
                </g>
              );
            }),
          )}
        </svg>
        <div class="chart-times">
          <span>{duration(span)} ago</span>
          <span>now</span>
        </div>
      </div>
    </Card>
  );
}
