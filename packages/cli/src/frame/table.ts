import { DAY, HOUR, MINUTE, SECOND } from "@agentbus/protocol";
import { safeText } from "./output.ts";

type Cell = string | number | undefined;

const WIDE = /[\p{sc=Han}\p{sc=Hangul}\p{sc=Hiragana}\p{sc=Katakana}\p{Emoji_Presentation}]/u;

/** About how many columns a terminal gives the text. */
function width(text: string): number {
  if (/^[ -~]*$/.test(text)) return text.length;
  return [...text.replace(/\p{Mn}/gu, "")].reduce((sum, character) => sum + (WIDE.test(character) ? 2 : 1), 0);
}

/** Rows in aligned columns, with every cell made safe. An empty cell is a dash, so that `awk` counts the same. */
export function aligned(rows: readonly (readonly Cell[])[], indent = ""): string {
  const texts = rows.map((row) => row.map((cell) => safeText(String(cell ?? "")) || "-"));
  const widths = (texts[0] ?? []).map((_, column) => {
    return texts.reduce((widest, row) => Math.max(widest, width(row[column] ?? "")), 0);
  });
  const padded = (text: string, column: number): string => text + " ".repeat((widths[column] ?? 0) - width(text));
  return texts.map((row) => indent + row.map(padded).join("  ").trimEnd()).join("\n");
}

/** A heading for each column and a row for each item, or `whenEmpty`. */
export function table<Item>(
  items: readonly Item[],
  columns: Record<string, (item: Item) => Cell>,
  whenEmpty: string,
): string {
  if (items.length === 0) return whenEmpty;
  const cells = Object.values(columns);
  return aligned([Object.keys(columns), ...items.map((item) => cells.map((cell) => cell(item)))]);
}

/** A name and its value on each line, leaving out what has no value. */
export function details(values: Record<string, Cell>): string {
  return aligned(Object.entries(values).flatMap(([name, value]) => (value === undefined ? [] : [[`${name}:`, value]])));
}

/** Long text, cut to fit a column. */
export function clipped(text: string, length = 60): string {
  const start = [...text.slice(0, 2 * length + 1)];
  return start.length > length ? `${start.slice(0, length - 1).join("")}…` : text;
}

const UNITS = Object.entries({ d: DAY, h: HOUR, m: MINUTE });

/** A length of time in its largest unit, such as `5m`. */
export function span(ms: number, round: (units: number) => number = Math.floor): string {
  const [unit, size] = UNITS.find(([, least]) => ms >= least) ?? ["s", SECOND];
  return `${round(Math.max(ms, 0) / size)}${unit}`;
}

export function ago(time: string): string {
  return `${span(Date.now() - Date.parse(time))} ago`;
}

/** To the nearest unit, so that what was just made for 30 days does not show 29. */
export function ahead(time: string): string {
  return `in ${span(Date.parse(time) - Date.now(), Math.round)}`;
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
