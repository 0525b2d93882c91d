import { DAY, HOUR, MINUTE, SECOND } from "@agentbus/protocol";

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const UNITS = Object.entries({ d: DAY, h: HOUR, min: MINUTE, s: SECOND });

export const whole = (value: number): string => WHOLE.format(value);

export const brief = (value: number): string => BRIEF.format(value);

export const counted = (count: number, noun: string): string => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(ms: number): string {
  const unit = UNITS.find(([, size]) => ms >= size);
  return unit ? `${Math.floor(ms / unit[1])} ${unit[0]}` : "<1 s";
}

export const clockTime = (time: string | number): string => new Date(time).toLocaleTimeString("en-GB");

/** A name from the API, such as `peer_refused`, as a label. */
export const labelOf = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
