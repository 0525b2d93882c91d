import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const redisSettings = z.strictObject({
  url: z.string().optional(),
  tls: tlsSettings.optional(),
});
