import type { System } from "../system.ts";
import { nats } from "./nats.ts";
import { rabbitmq } from "./rabbitmq.ts";
import { redis } from "./redis.ts";

/** The name of the system that the targets judge. */
export const SUBJECT = "agentbus";

export const PEERS = [nats.name, rabbitmq.name, redis.name];
export const SYNCING_PEERS = [rabbitmq.name, redis.name];

/** Every system here takes part in crowd, firehose, fan-out and ping. */
export const SYSTEMS: System[] = [nats, rabbitmq, redis];
