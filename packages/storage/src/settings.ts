import { z } from "zod";
import { kafkaSettings } from "./kafka/settings.ts";
import { natsSettings } from "./nats/settings.ts";
import { rabbitmqSettings } from "./rabbitmq/settings.ts";
import { redisSettings, stateSettings } from "./redis/settings.ts";

export const BACKENDS = ["embedded", "memory", "rabbitmq", "kafka", "nats", "redis"] as const;

export type Backend = (typeof BACKENDS)[number];

/** The storage keys of a hub's config. */
export const storageSettings = z.strictObject({
  log_backend: z.preprocess((value) => String(value).trim().toLowerCase(), z.enum(BACKENDS)).optional(),
  rabbitmq: rabbitmqSettings.prefault({}),
  kafka: kafkaSettings.prefault({}),
  nats: natsSettings.prefault({}),
  redis: redisSettings.prefault({}),
  state: stateSettings.prefault({}),
  /** The names of the broker settings that can lose data and that the operator accepts all the same. */
  accept_data_loss: z.array(z.string()).default([]),
});

export type StorageSettings = z.output<typeof storageSettings>;
