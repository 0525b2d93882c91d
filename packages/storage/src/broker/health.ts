import { BusError, errorMessage, SECOND } from "@agentbus/protocol";
import { BusLogUnavailable } from "../bus-log.ts";
import { BrokerRefused } from "./start-checks.ts";

export const CALL_DEADLINE = 5 * SECOND;
export const OPEN_DEADLINE = 12 * SECOND;

/** Rejects once `work` has taken `ms`. The work itself goes on. */
export function withDeadline<T>(work: Promise<T>, ms: number): Promise<T> {
  return new Promise((resolve, reject) => {
    // After a pause of this process timers run before sockets are read, so an answer that is waiting gets one turn.
    const timer = setTimeout(() => setImmediate(() => reject(new Error(`no answer in ${ms / SECOND} s`))), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

interface HealthOptions {
  /** The kind and address, such as "Redis at redis://db:6379". */
  readonly broker: string;
  /** Blanked out of whatever a client library says. */
  readonly secrets?: readonly string[];
  warn(message: string): void;
  /** Called when an outage begins, once started: the place to drop the connection and begin reconnecting. */
  onDown?(): void;
}

/** Whether a broker can be used. The backend reconnects by itself, and calls `up` once it has, also the first time. */
export class BrokerHealth {
  #outage: string | undefined;
  #started = false;

  constructor(private readonly options: HealthOptions) {}

  /** For `BusLog.outage`. */
  get outage(): string | undefined {
    return this.#outage;
  }

  /** The error for a caller, with the address and without secrets. It begins no outage. */
  unavailable(cause: unknown): BusLogUnavailable {
    if (cause instanceof BusLogUnavailable) return cause;
    const { broker, secrets = [] } = this.options;
    // Node gives a failed connection to several addresses a code but no message.
    let reason = errorMessage(cause) || String((cause as { code?: string }).code);
    for (const secret of secrets) if (secret) reason = reason.replaceAll(secret, "***");
    // The cause is left off: clients hang commands on their errors, with passwords and payloads.
    return new BusLogUnavailable(`${broker} is unavailable (${reason})`);
  }

  /** Begins an outage, or gives the current one a newer reason. Returns the error to throw. */
  down(cause: unknown): BusLogUnavailable {
    const error = this.unavailable(cause);
    const begins = this.#started && this.#outage === undefined;
    this.#outage = error.message;
    if (begins) {
      this.options.warn(error.message);
      this.options.onDown?.();
    }
    return error;
  }

  up(): void {
    if (this.#started && this.#outage !== undefined) this.options.warn(`${this.options.broker} is available again`);
    this.#started = true;
    this.#outage = undefined;
  }

  /** Runs `work` against a deadline, or rejects at once during an outage. See `attempt`. */
  call<T>(work: () => Promise<T>, ms = CALL_DEADLINE): Promise<T> {
    return this.#outage === undefined ? this.attempt(work, ms) : Promise.reject(new BusLogUnavailable(this.#outage));
  }

  /** Runs `work` even during an outage. Any failure but a `BusError` or `BrokerRefused` begins one. */
  async attempt<T>(work: () => Promise<T>, ms = OPEN_DEADLINE): Promise<T> {
    try {
      return await withDeadline(work(), ms);
    } catch (error) {
      throw error instanceof BusError || error instanceof BrokerRefused ? error : this.down(error);
    }
  }
}
