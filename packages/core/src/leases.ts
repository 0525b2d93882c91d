import { randomTag } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "./context.ts";

export interface Lease {
  readonly holder: string;
  /** New for each grant, so that a holder who lost the lease cannot act on the next one's. */
  readonly token: string;
  readonly ms: number;
  expires: number;
}

/** A task keeps its lease inside its own record, so that a claim is one write. */
export function newLease(holder: string, ms: number, now: number, token = randomTag()): Lease {
  return { holder, token, ms, expires: now + ms };
}

export function isLive({ expires }: Lease, now: number): boolean {
  return expires > now;
}

const PREFIX = "lease/";

/**
 * Named things that one holder has at a time, until it lets go or its time runs out. A change takes effect in memory at
 * once, so that of two racing calls one wins; the caller then commits `write(key)` along with its own state.
 */
export class Leases {
  readonly #leases = new Map<string, Lease>();

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    for await (const [key, value] of scanAll(this.context.storage.state, PREFIX)) {
      this.#leases.set(key.slice(PREFIX.length), JSON.parse(value));
    }
  }

  /** The lease on `key`, unless there is none or it has run out. */
  live(key: string): Lease | undefined {
    const lease = this.#leases.get(key);
    return lease && isLive(lease, this.context.clock.now()) ? lease : undefined;
  }

  /** Grants or renews the lease. The result is another holder's lease if that one is still live. */
  acquire(key: string, holder: string, ms: number): Lease {
    const live = this.live(key);
    if (live && live.holder !== holder) return live;
    const lease = newLease(holder, ms, this.context.clock.now(), live?.token);
    this.#leases.set(key, lease);
    return lease;
  }

  /** Starts the lease's time again, even if it had run out, unless it was released. */
  renew(key: string): void {
    const lease = this.#leases.get(key);
    if (lease) lease.expires = this.context.clock.now() + lease.ms;
  }

  release(key: string): void {
    this.#leases.delete(key);
  }

  /** The write that stores the lease on `key` as it now is. */
  write(key: string): StateWrite {
    const lease = this.#leases.get(key);
    return { key: PREFIX + key, value: lease ? JSON.stringify(lease) : null };
  }
}
