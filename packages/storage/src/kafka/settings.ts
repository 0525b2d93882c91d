import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const kafkaSettings = z.strictObject({
  bootstrap_servers: z.string().optional(),
  tls: tlsSettings.optional(),
});
