import { BusError, DAY, HOUR, MIB, MINUTE, quote } from "@agentbus/protocol";
import { type LogRecord, type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import { getOrAdd } from "../get-or-add.ts";

/** A stretch of one tenant's journal. */
interface Stretch {
  readonly start: number;
  bytes: number;
}

interface TenantVolume {
  readonly stretches: Stretch[];
  bytes: number;
}

const PREFIX = "volume/";
const STRETCH_BYTES = 2 * MIB;
const RECORD_OVERHEAD_BYTES = 200;

/**
 * How much each tenant has sent in the last day, in stretches of about equal size. The sum enforces the tenant's
 * limit, and the starts let `history` find the latest messages without reading the journal from its beginning.
 */
export class Volume {
  readonly #tenants = new Map<string, TenantVolume>();

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    for await (const [, value] of scanAll(this.context.storage.state, PREFIX)) {
      const [tenant, stretch]: [string, Stretch] = JSON.parse(value);
      const volume = this.#of(tenant);
      volume.stretches.push(stretch);
      volume.bytes += stretch.bytes;
    }
  }

  #of(tenant: string): TenantVolume {
    const volume = getOrAdd(this.#tenants, tenant, () => ({ stretches: [], bytes: 0 }));
    const dayAgo = this.context.clock.now() - DAY;
    while (volume.stretches[0] && volume.stretches[0].start <= dayAgo)
      volume.bytes -= volume.stretches.shift()?.bytes ?? 0;
    return volume;
  }

  /** Counts a record, or refuses it. Gives a write when that ends a stretch: a restart forgets only the open one. */
  spend({ tenant, time, body }: Pick<LogRecord, "tenant" | "time" | "body">, enforce: boolean): StateWrite | undefined {
    const volume = this.#of(tenant);
    const limit = this.context.limits.tenant_bytes_per_day;
    const bytes = body.length + RECORD_OVERHEAD_BYTES;
    if (enforce && volume.bytes + bytes > limit) {
      throw new BusError(
        "rate_limited",
        `tenant ${quote(tenant)} has sent its limit of ${limit} bytes in 24 hours: retry later, or raise limits.tenant_bytes_per_day`,
        { retryAfterMs: Math.max(MINUTE, (volume.stretches[0]?.start ?? time) + DAY - time) },
      );
    }
    volume.bytes += bytes;
    const open = volume.stretches.at(-1);
    if (open && (time <= open.start || (open.bytes < STRETCH_BYTES && time - open.start < HOUR))) {
      open.bytes += bytes;
      return undefined;
    }
    volume.stretches.push({ start: time, bytes });
    return (
      open && {
        key: `${PREFIX}${tenant}/${open.start}`,
        value: JSON.stringify([tenant, open]),
        expires: open.start + DAY,
      }
    );
  }

  /** Times that cut the tenant's journal into windows, the latest first, each four times the size of the one before. */
  cuts(tenant: string): number[] {
    const { stretches } = this.#of(tenant);
    const cuts: number[] = [];
    for (let back = 1; back < stretches.length; back *= 4) cuts.push((stretches.at(-back) as Stretch).start);
    return cuts;
  }
}
