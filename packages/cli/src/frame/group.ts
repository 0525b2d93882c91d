// Every start loads this file, so it imports nothing until it has help to print or a slip to name.

/** How the user called a command: `agentbus token create`, and its line in the list of commands. */
export interface Invocation {
  readonly name: string;
  readonly summary: string;
}

/** A command. `command` and `group` make one; a plain function does too, and loads nothing of the frame. */
export type Run = (args: string[], invocation: Invocation) => Promise<void>;

export type CommandTable = Record<string, [summary: string, load: () => { run: Run } | Promise<{ run: Run }>]>;

/** A command that passes its arguments on to the one that the first of them names. */
export function group(table: CommandTable, examples: readonly string[]): Run {
  const run: Run = async ([word = "--help", ...rest], invocation) => {
    const entry = Object.hasOwn(table, word) ? table[word] : undefined;
    if (entry) {
      const [summary, load] = entry;
      return (await load()).run(rest, { name: `${invocation.name} ${word}`, summary });
    }
    if (word === "help") return run([...rest, "--help"], invocation);
    return (await import("./help.ts")).answerForGroup(word, table, examples, invocation);
  };
  return run;
}
