import { parseDuration } from "@agentbus/protocol";

export interface Flag {
  readonly help: string;
  /** What `--help` calls its value, such as `NAME`. A flag without one is a switch. */
  readonly value?: string;
  readonly short?: string;
  /** It may be given several times, and gives a list. */
  readonly multiple?: true;
  readonly type?: FlagType<unknown>;
}

/** A kind of value. `parse` gives `undefined` for text that is not what `expected` describes. */
export interface FlagType<Value> {
  readonly expected: string;
  parse(text: string): Value | undefined;
}

export type Flags = Readonly<Record<string, Flag>>;

type OneValue<Declared> = Declared extends { type: FlagType<infer Value> }
  ? Value
  : Declared extends { value: string }
    ? string
    : boolean;

export type FlagValues<Declared extends Flags> = {
  [Name in keyof Declared]?: Declared[Name] extends { multiple: true }
    ? OneValue<Declared[Name]>[]
    : OneValue<Declared[Name]>;
};

export const wholeNumber: FlagType<number> = {
  expected: "a whole number above 0",
  parse: (text) => (/^0*[1-9]\d{0,14}$/.test(text) ? Number(text) : undefined),
};

/** In milliseconds. */
export const duration: FlagType<number> = {
  expected: "a number and a unit, such as 500ms, 30s, 5m or 2h",
  parse: (text) => (text === "0" ? 0 : parseDuration(text)),
};

export const JSON_FLAG = { json: { help: "Print JSON, and errors as JSON on standard error" } } as const;

export const HOME_FLAG = {
  home: { value: "FOLDER", help: "The hub's home (default: AGENT_BUS_HOME, else ~/.agentbus)" },
} as const;

/** The flags of a command that opens the hub's home itself. */
export const CONFIG_FLAGS = {
  ...HOME_FLAG,
  config: { value: "FILE", help: "The YAML settings (default: AGENT_BUS_CONFIG, else config.yaml in the home)" },
} as const;
