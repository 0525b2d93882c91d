import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const redisSettings = z.strictObject({
  /** `redis://user:password@host:port/database`, or `rediss://` for TLS. */
  url: z.string().optional(),
  tls: tlsSettings.optional(),
});
