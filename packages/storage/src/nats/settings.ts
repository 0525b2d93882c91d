import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const natsSettings = z.strictObject({
  url: z.string().optional(),
  tls: tlsSettings.optional(),
});
