import { DAY, HOUR, MINUTE, SECOND } from "./clock.ts";

export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

const DURATIONS = new Map([
  ["ms", 1],
  ...["s", "sec", "second", "seconds"].map((unit) => [unit, SECOND] as const),
  ...["m", "min", "minute", "minutes"].map((unit) => [unit, MINUTE] as const),
  ...["h", "hour", "hours"].map((unit) => [unit, HOUR] as const),
  ...["d", "day", "days"].map((unit) => [unit, DAY] as const),
]);

const SIZES = new Map(Object.entries({ b: 1, kb: 1e3, mb: 1e6, gb: 1e9, kib: KIB, mib: MIB, gib: GIB }));

function parseQuantity(text: string, units: ReadonlyMap<string, number>): number | undefined {
  const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]+)$/.exec(text.trim().toLowerCase()) ?? [];
  const factor = units.get(unit);
  return factor === undefined ? undefined : Math.round(Number(amount) * factor);
}

/** Milliseconds in a text such as `90s` or `30d`. */
export function parseDuration(text: string): number | undefined {
  return parseQuantity(text, DURATIONS);
}

/** Bytes in a text such as `512KiB` or `2 GB`. */
export function parseSize(text: string): number | undefined {
  return parseQuantity(text, SIZES);
}

/** Bytes for people to read, such as `1.5 GiB`. */
export function formatSize(bytes: number): string {
  const units = Object.entries({ TiB: KIB * GIB, GiB: GIB, MiB: MIB, KiB: KIB });
  const [unit, size] = units.find(([, least]) => bytes >= least) ?? ["B", 1];
  return `${Number((bytes / size).toFixed(1))} ${unit}`;
}
