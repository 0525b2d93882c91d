import { MINUTE, SECOND } from "@agentbus/protocol";
import { fields } from "@agentbus/protocol/actions";
import { z } from "zod";

/** The keys under `replicas`. `port` is the config's own schema for a port. */
export function replicaSettings(port: z.ZodType<number, unknown>) {
  return z.strictObject({
    /** Where the other replicas reach this one. Default: `host`, or if that is every address, the one that Redis sees. */
    host: z.string().trim().min(1).optional(),
    /** Open only while this replica holds the lease. With 0, any free port. */
    port: port.default(0),
    /** How long a silent holder keeps the lease. */
    lease: fields.duration
      .refine((ms) => ms >= SECOND && ms <= 5 * MINUTE, { error: "choose a lease from 1s to 5m" })
      .default(5 * SECOND),
  });
}
