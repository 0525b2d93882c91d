import { MIN_PAYLOAD_BYTES } from "@agentbus/client/load";
import { Command, InvalidArgumentError, Option } from "commander";
import type { Row, Settings } from "./row.ts";

export interface Options {
  /** The chosen rows, each with only the chosen contenders. */
  rows: Row[];
  settings: Settings;
  json: boolean;
}

export function parseOptions(allRows: Row[]): Options {
  const rowNames = allRows.map((row) => row.name);
  const systemNames = [...new Set(allRows.flatMap((row) => row.contenders.map(({ name }) => name)))];
  const command = new Command("npm run bench --")
    .description("Times AgentBus and its peers, in turn, on this machine.")
    .addOption(listOption("--rows <names>", rowNames))
    .addOption(listOption("--systems <names>", systemNames))
    .option("--payload <bytes>", "the size of each message", atLeast(MIN_PAYLOAD_BYTES, "whole number"), 1024)
    .option("--seconds <seconds>", "the length of the warm-up and of each run", atLeast(0.01, "number"), 2)
    .option("--runs <count>", "the runs to take the median of", atLeast(1, "whole number"), 3)
    .option("--json", "print one JSON document instead of text", false)
    .parse();
  const { rows, systems, payload, seconds, runs, json } = command.opts();
  const chosen = allRows
    .filter((row) => rows.includes(row.name))
    .map((row) => ({ ...row, contenders: row.contenders.filter(({ name }) => systems.includes(name)) }))
    .filter((row) => row.contenders.length > 0);
  if (chosen.length === 0) command.error(`error: none of ${systems} takes part in ${rows}. Leave out --systems.`);
  return { rows: chosen, settings: { payloadBytes: payload, seconds, runs }, json };
}

function listOption(flags: string, known: string[]): Option {
  return new Option(flags, `separated by commas: ${known.join(", ")}`).default(known, "all").argParser((text) => {
    const names = text.split(",").map((name) => name.trim());
    const unknown = names.find((name) => !known.includes(name));
    if (unknown !== undefined) throw new InvalidArgumentError(`"${unknown}" is not one of ${known.join(", ")}.`);
    return names;
  });
}

function atLeast(least: number, kind: "number" | "whole number"): (text: string) => number {
  const isOfKind = kind === "number" ? Number.isFinite : Number.isInteger;
  return (text) => {
    const value = Number(text);
    if (!isOfKind(value) || value < least) throw new InvalidArgumentError(`Give a ${kind}, ${least} or more.`);
    return value;
  };
}
