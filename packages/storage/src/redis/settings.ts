import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const redisSettings = z.strictObject({
  /** `redis://user:password@host:port/database`, or `rediss://` for TLS. */
  url: z.string().optional(),
  /** The URLs of Sentinels, with commas between them. The host in `url` is then their name for the primary. */
  sentinels: z.string().optional(),
  tls: tlsSettings.optional(),
});

export type RedisSettings = z.output<typeof redisSettings>;

/** With a `url`, the hub keeps its state in Redis and runs as one of any number of replicas. */
export const stateSettings = redisSettings.extend({
  /** How many of Redis's own replicas must have a write before it counts. Default: 1 with Sentinels, else 0. */
  copies: z.int().min(0).max(16).optional(),
});
