import { quote, suggestion, VERSION } from "@agentbus/protocol";
import type { Usage } from "./command.ts";
import { CommandError } from "./exit.ts";
import type { CommandTable, Invocation } from "./group.ts";
import { print } from "./output.ts";
import { aligned } from "./table.ts";

const INDENT = "  ";

function page(usage: string, sections: (string | undefined)[], examples: readonly string[]): Promise<void> {
  const shown = `Examples:\n${examples.map((example) => INDENT + example).join("\n")}`;
  return print([`Usage: ${usage}`, ...sections, shown].filter(Boolean).join("\n\n"));
}

export function printHelp({ args = [], about, flags, examples }: Usage, { name, summary }: Invocation): Promise<void> {
  const rows = Object.entries(flags).map(([flag, { short, value, help, multiple }]) => {
    return [
      `${short ? `-${short}, ` : ""}--${flag}${value ? ` ${value}` : ""}`,
      multiple ? `${help} (repeatable)` : help,
    ];
  });
  const listed = `Flags:\n${aligned([...rows, ["-h, --help", "Show this help"]], INDENT)}`;
  return page([name, "[flags]", ...args].join(" "), [`${summary}.`, about, listed], examples);
}

/** Answers a first word that is no command's name. */
export async function answerForGroup(
  word: string,
  table: CommandTable,
  examples: readonly string[],
  { name, summary }: Invocation,
): Promise<void> {
  if (["--version", "-v", "-V", "version"].includes(word)) return print(VERSION);
  if (word !== "--help" && word !== "-h") {
    const message = word.startsWith("-")
      ? `${quote(word.split("=")[0])} comes before the command: write ${name} COMMAND [flags]`
      : `unknown command ${quote(word)}: ${suggestion(word, Object.keys(table))}`;
    throw new CommandError(message, "usage");
  }
  const rows = Object.entries(table).map(([command, [itsSummary]]) => [command, itsSummary]);
  const sections = [`${summary}.`, `Commands:\n${aligned(rows, INDENT)}`, `${name} COMMAND --help explains a command.`];
  return page(`${name} COMMAND [flags]`, sections, examples);
}
