/** The exit codes. Scripts depend on them, and docs/cli.md lists them. */
export const EXIT = {
  failed: 1,
  usage: 2,
  unavailable: 3,
  denied: 4,
  notFound: 5,
  conflict: 6,
  tryLater: 7,
  timedOut: 8,
  /** What a shell reports for a program that SIGPIPE ended. */
  outputClosed: 141,
} as const;

export type Exit = keyof typeof EXIT;

/** Ends a command with one line on standard error. A `BusError` needs no wrapping: its code chooses the exit. */
export class CommandError extends Error {
  constructor(
    message: string,
    readonly exit: Exit = "failed",
  ) {
    super(message);
  }
}
