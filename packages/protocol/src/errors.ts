import { stringify } from "./raw-json.ts";

/** Every error code that a caller can see, with its HTTP status. */
export const ERROR_STATUS = {
  invalid_request: 400,
  invalid_cursor: 400,
  not_commons: 400,
  unauthenticated: 401,
  forbidden: 403,
  policy_denied: 403,
  not_found: 404,
  unknown_hub: 404,
  conflict: 409,
  lease_lost: 409,
  too_large: 413,
  rate_limited: 429,
  mailbox_full: 429,
  internal: 500,
  unavailable: 503,
} as const;

export type ErrorCode = keyof typeof ERROR_STATUS;

export interface ErrorBody {
  code: ErrorCode;
  message: string;
  retry_after_ms?: number;
}

export interface Failure {
  ok: false;
  error: ErrorBody;
}

/** A refusal. Its message names the bad value and the remedy, and is safe to show to the caller. */
export class BusError extends Error {
  override readonly name: string = "BusError";
  readonly code: ErrorCode;
  readonly retryAfterMs: number | undefined;

  constructor(code: ErrorCode, message: string, options: { retryAfterMs?: number; cause?: unknown } = {}) {
    super(message, options);
    this.code = code;
    this.retryAfterMs = options.retryAfterMs;
  }

  static from(body: ErrorBody): BusError {
    return new BusError(body.code, body.message, { retryAfterMs: body.retry_after_ms });
  }

  toFailure(): Failure {
    return { ok: false, error: { code: this.code, message: this.message, retry_after_ms: this.retryAfterMs } };
  }
}

const QUOTED_LENGTH = 80;

/** A user's value as it appears in an error: escaped, and cut short. */
export function quote(value: unknown): string {
  const text = typeof value === "object" || typeof value === "string" ? stringify(value) : String(value);
  return text.length > QUOTED_LENGTH ? `${text.slice(0, QUOTED_LENGTH)}…` : text;
}

export function errorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
