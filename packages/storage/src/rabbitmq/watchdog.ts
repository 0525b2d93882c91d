import { SECOND } from "@agentbus/protocol";
import { CALL_DEADLINE } from "../broker/health.ts";

interface Watched {
  secondsLeft: number;
  reject(error: Error): void;
}

/**
 * A deadline for calls that the broker answers in turn. Only the oldest call's time runs, so a long line that moves is
 * no failure, and seconds are counted as they tick, so a pause of this process is none either.
 */
export class Watchdog {
  readonly #calls = new Set<Watched>();
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onStall: (error: Error) => void) {}

  watch<T>(call: Promise<T>, extraSeconds = 0): Promise<T> {
    return new Promise((resolve, reject) => {
      const watched = { secondsLeft: CALL_DEADLINE / SECOND + extraSeconds, reject };
      this.#calls.add(watched);
      this.#timer ??= setInterval(() => this.#tick(), SECOND).unref();
      call.then(resolve, reject).finally(() => this.#calls.delete(watched));
    });
  }

  rejectAll(error: Error): void {
    for (const { reject } of this.#calls) reject(error);
    this.#calls.clear();
  }

  #tick(): void {
    const [oldest] = this.#calls;
    if (!oldest) {
      clearInterval(this.#timer);
      this.#timer = undefined;
    } else if (--oldest.secondsLeft < 0) {
      const error = new Error(`no answer in ${CALL_DEADLINE / SECOND} s`);
      this.onStall(error);
      this.rejectAll(error);
    }
  }
}
