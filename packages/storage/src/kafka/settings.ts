import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

const lowerCase = (value: unknown): unknown => (typeof value === "string" ? value.trim().toLowerCase() : value);

export const kafkaSettings = z.strictObject({
  /** `host:port`, or several with commas between them. */
  bootstrap_servers: z.string().optional(),
  /** Turns TLS on. `{}` trusts the system's authorities. */
  tls: tlsSettings.optional(),
  sasl: z
    .strictObject({
      mechanism: z.preprocess(lowerCase, z.enum(["plain", "scram-sha-256", "scram-sha-512"])).default("plain"),
      username: z.string().min(1),
      password: z.string().min(1),
    })
    .optional(),
  /** Of the direct topic and of the topic topic. It counts at the first start only, because mailboxes never move. */
  partitions: z.int().min(1).max(256).default(4),
});

export type KafkaSettings = z.output<typeof kafkaSettings>;
