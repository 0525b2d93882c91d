import { type BusError, errorMessage, SECOND } from "@agentbus/protocol";
import type { Redis } from "ioredis";
import { type BrokerHealth, CALL_DEADLINE, withDeadline } from "../broker/health.ts";
import type { RedisConnection } from "../redis/server.ts";
import { FENCED, SCRIPTS, type Script, type SiteKeys } from "./scripts.ts";

const COPY_WAIT_MS = 2 * SECOND;

type Word = string | number;
type Scripted = Record<`agentbus_${Script}`, (keys: SiteKeys, words: readonly Word[]) => Promise<unknown>>;

/** One connection to the site's Redis. A command whose outcome is unknown ends it, and it is never opened again. */
export class SiteConnection {
  readonly #ended = new AbortController();
  readonly #client: Redis;

  constructor(
    { client, lost }: RedisConnection,
    readonly keys: SiteKeys,
    private readonly health: BrokerHealth,
    private readonly copies: number,
  ) {
    this.#client = client;
    for (const [name, lua] of Object.entries(SCRIPTS)) {
      client.defineCommand(`agentbus_${name}`, { lua, numberOfKeys: keys.length });
    }
    void lost.then((reason) => this.end(health.unavailable(reason)));
  }

  /** Aborts with a `BusError` that says why. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** This machine's address on the network that leads to Redis. */
  get localAddress(): string | undefined {
    return this.#client.stream.localAddress;
  }

  end(reason: BusError): void {
    this.#ended.abort(reason);
    this.#client.disconnect();
  }

  async call<T>(command: (client: Redis) => Promise<T>): Promise<T> {
    this.ended.throwIfAborted();
    try {
      return await withDeadline(command(this.#client), CALL_DEADLINE);
    } catch (error) {
      const message = errorMessage(error);
      // A full Redis refuses a write whole, and reading and deleting must go on.
      if (message.includes("OOM ")) throw this.health.unavailable("it has reached maxmemory");
      this.end(this.health.unavailable(message.includes(FENCED) ? "another replica has taken the lease" : error));
      throw this.ended.reason;
    }
  }

  run<T>(script: Script, words: readonly Word[]): Promise<T> {
    return this.call((client) => (client as unknown as Scripted)[`agentbus_${script}`](this.keys, words) as Promise<T>);
  }

  /** Runs a script that writes, and waits until as many of Redis's replicas have it as must. */
  async store(script: Script, words: readonly Word[]): Promise<void> {
    await this.run(script, words);
    if (this.copies === 0) return;
    await this.call(async (client) => {
      const copies = await client.wait(this.copies, COPY_WAIT_MS);
      if (copies < this.copies)
        throw new Error(`${copies} of its replicas confirm writes, and state.copies is ${this.copies}`);
    });
  }
}
