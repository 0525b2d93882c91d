import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const rabbitmqSettings = z.strictObject({
  url: z.string().optional(),
  tls: tlsSettings.optional(),
});
