import { BusError, type ErrorCode, errorMessage } from "@agentbus/protocol";
import { CommandError, EXIT, type Exit } from "./exit.ts";
import { jsonLine, safeText } from "./output.ts";

const EXIT_OF_CODE: Partial<Record<ErrorCode, Exit>> = {
  invalid_request: "usage",
  invalid_cursor: "usage",
  not_commons: "usage",
  too_large: "usage",
  unavailable: "unavailable",
  unauthenticated: "denied",
  forbidden: "denied",
  policy_denied: "denied",
  not_found: "notFound",
  unknown_hub: "notFound",
  conflict: "conflict",
  lease_lost: "conflict",
  rate_limited: "tryLater",
  mailbox_full: "tryLater",
};

/** By name, since their classes are in packages that most commands never load. */
const EXIT_OF_NAME: Record<string, Exit> = {
  BusLogUnavailable: "unavailable",
  ConfigError: "usage",
  HomeInUse: "conflict",
  NoReply: "timedOut",
};

const CODE_OF_EXIT: Partial<Record<Exit, string>> = {
  usage: "invalid_request",
  unavailable: "unavailable",
  notFound: "not_found",
  conflict: "conflict",
  timedOut: "timed_out",
};

function exitOf(error: unknown): Exit {
  if (error instanceof CommandError) return error.exit;
  const byCode = error instanceof BusError ? EXIT_OF_CODE[error.code] : undefined;
  return EXIT_OF_NAME[(error as Error | undefined)?.name ?? ""] ?? byCode ?? "failed";
}

/** Says in one line on standard error why a command failed, and ends the process with the exit code for that. */
export function fail(error: unknown, json = false): void {
  const exit = exitOf(error);
  if (exit === "outputClosed") process.exit(EXIT[exit]);
  // Service managers' logs are searched for this name.
  const kind = (error as Error | undefined)?.name === "BusLogUnavailable" ? "BusLogUnavailable: " : "";
  const message = kind + errorMessage(error);
  const body = error instanceof BusError ? error.toFailure().error : { code: CODE_OF_EXIT[exit] ?? "failed" };
  const line = json ? jsonLine({ ok: false, error: { ...body, message } }) : `agentbus: ${safeText(message)}`;
  process.stderr.on("error", () => {}).write(`${line}\n`, () => process.exit(EXIT[exit]));
}
