import { createHistogram, type Histogram } from "node:perf_hooks";
import { type Driver, indexOf } from "@agentbus/client/load";

/** More than can be sent and not yet received at any moment. */
const REMEMBERED_SENDS = 2 ** 18;

type Percentiles = Record<"p50" | "p90" | "p99" | "max", number>;

function percentilesOf(microseconds: Histogram): Percentiles {
  const at = (percentile: number): number => microseconds.percentile(percentile) / 1000;
  return { p50: at(50), p90: at(90), p99: at(99), max: microseconds.max / 1000 };
}

/** Times each message from its send to its confirmation, and to each receipt, in fixed memory. */
export class Stopwatch {
  readonly #sentAt = new Float64Array(REMEMBERED_SENDS);
  readonly #confirmed = createHistogram();
  readonly #received = createHistogram();

  get confirmations(): number {
    return this.#confirmed.count;
  }

  /** In milliseconds. */
  read(): { confirm_ms: Percentiles; delivery_ms: Percentiles } {
    return { confirm_ms: percentilesOf(this.#confirmed), delivery_ms: percentilesOf(this.#received) };
  }

  timing(driver: Driver): Driver {
    const since = (start = 0): number => Math.max(1, Math.round((performance.now() - start) * 1000));
    return {
      openReader: (route, options) =>
        driver.openReader(route, {
          ...options,
          onMessage: (payload) => {
            options.onMessage(payload);
            this.#received.record(since(this.#sentAt[indexOf(payload) % REMEMBERED_SENDS]));
          },
        }),
      openSender: async (route, name) => {
        const sender = await driver.openSender(route, name);
        return {
          send: async (payload) => {
            const start = performance.now();
            this.#sentAt[indexOf(payload) % REMEMBERED_SENDS] = start;
            await sender.send(payload);
            this.#confirmed.record(since(start));
          },
        };
      },
    };
  }
}
