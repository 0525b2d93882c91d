import { quote, suggestion } from "@agentbus/protocol";
import { CommandError } from "./exit.ts";
import type { Flag, Flags, FlagValues } from "./flags.ts";
import type { Run } from "./group.ts";

export interface Usage<Declared extends Flags = Flags> {
  /** The arguments in order: `NAME` is required, `[NAME]` optional, and a last `NAME...` or `[NAME...]` takes the rest. */
  readonly args?: readonly string[];
  /** What `--help` says under the summary. */
  readonly about?: string;
  readonly flags: Declared;
  readonly examples: readonly string[];
}

export interface Command<Declared extends Flags> extends Usage<Declared> {
  /** To fail, it throws a `CommandError` or lets a `BusError` through. */
  run(flags: FlagValues<Declared>, args: string[]): Promise<void>;
}

interface GivenFlag {
  rawName: string;
  value?: string;
  inlineValue?: boolean;
}

const slip = (message: string): CommandError => new CommandError(message, "usage");

function flagValue(flag: Flag, { rawName, value, inlineValue }: GivenFlag): unknown {
  if (flag.value === undefined) {
    if (value === undefined) return true;
    throw slip(`${rawName} takes no value: leave out ${quote(value)}`);
  }
  // An empty value is usually a shell variable that was not set, and must not fall back to a default such as the owner.
  if (!value || (!inlineValue && value.startsWith("--"))) {
    throw slip(`${rawName} needs a value: write ${rawName} ${flag.value}`);
  }
  const parsed = flag.type ? flag.type.parse(value) : value;
  if (parsed === undefined) throw slip(`${rawName} is ${quote(value)}: it must be ${flag.type?.expected}`);
  return parsed;
}

function checkCount(given: readonly string[], expected: readonly string[], name: string): void {
  const missing = expected.filter((arg) => !arg.startsWith("["))[given.length];
  if (missing) throw slip(`${missing} is missing: write ${name} ${expected.join(" ")}`);
  const extra = expected.at(-1)?.includes("...") ? undefined : given[expected.length];
  if (extra !== undefined) {
    throw slip(`${quote(extra)} is one argument too many: put quotes around text with spaces, or see ${name} --help`);
  }
}

/** A command with checked flags and arguments, and `--help`. */
export function command<const Declared extends Flags>(declared: Command<Declared>): Run {
  return async (args, invocation) => {
    const options = Object.entries(declared.flags).map(([name, { value, short }]) => {
      return [name, { type: value === undefined ? "boolean" : "string", ...(short && { short }) }] as const;
    });
    const { parseArgs } = process.getBuiltinModule("node:util");
    const { tokens, positionals } = parseArgs({
      args,
      options: Object.fromEntries(options),
      strict: false,
      tokens: true,
    });
    const given = tokens.filter((token) => token.kind === "option");
    if (given.some(({ rawName, index }) => rawName === "--help" || args[index] === "-h")) {
      return (await import("./help.ts")).printHelp(declared, invocation);
    }

    const values: Record<string, unknown> = {};
    for (const token of given) {
      const { name, rawName, index } = token;
      const flag = Object.hasOwn(declared.flags, name) ? declared.flags[name] : undefined;
      if (!flag) {
        const known = Object.keys(declared.flags).map((each) => `--${each}`);
        const remedy = rawName.startsWith("--")
          ? suggestion(rawName, known)
          : "put -- before text that starts with a dash";
        throw slip(`unknown flag ${quote(rawName.startsWith("--") ? rawName : args[index])}: ${remedy}`);
      }
      const value = flagValue(flag, token);
      if (flag.multiple) values[name] = [...((values[name] as unknown[] | undefined) ?? []), value];
      else if (name in values && values[name] !== value) throw slip(`${rawName} is given twice: keep one`);
      else values[name] = value;
    }
    checkCount(positionals, declared.args ?? [], invocation.name);
    return declared.run(values as FlagValues<Declared>, positionals);
  };
}
