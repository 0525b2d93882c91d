import type { CoreEvents } from "@agentbus/core";
import { errorMessage } from "@agentbus/protocol";
import { destination, type Logger, pino, stdTimeFunctions } from "pino";

/** JSON lines on standard error. Nothing that is logged holds a token or a payload. */
export function createLogger(level: string): Logger {
  const formatters = { level: (label: string) => ({ level: label }) };
  // A full disk or a closed pipe must cost log lines, not the hub.
  const sink = destination({ fd: 2, sync: true, maxLength: 1 << 20 }).on("error", () => {});
  return pino({ level, base: undefined, timestamp: stdTimeFunctions.isoTime, formatters }, sink);
}

export function logEvents(events: CoreEvents, logger: Logger): void {
  events.on("denied", (request) => logger.info(request, "the policy denied a call"));
  events.on("dead_letter", (letter) => logger.info(letter, "filed a dead letter"));
  events.on("dead_letters_removed", (removal) => logger.info(removal, "removed dead letters"));
  events.on("fault", ({ during, error }) => {
    // A parser's complaint quotes the text that it choked on, which may be a payload.
    const message = error instanceof SyntaxError ? "malformed JSON" : errorMessage(error);
    const stack = error instanceof Error ? error.stack?.split("\n").filter((line) => /^\s+at /.test(line)) : undefined;
    logger.error({ during, stack }, message);
  });
}
