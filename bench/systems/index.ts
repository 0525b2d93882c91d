import type { System } from "../system.ts";
import { agentbusOn } from "./agentbus.ts";
import { nats } from "./nats.ts";
import { rabbitmq } from "./rabbitmq.ts";
import { redis } from "./redis.ts";

/** The name of the system that the targets judge. */
export const SUBJECT = "agentbus";

export const PEER_SYSTEMS = [nats, rabbitmq, redis];
export const PEERS = PEER_SYSTEMS.map(({ name }) => name);
export const SYNCING_PEERS = [rabbitmq.name, redis.name];

/** Every system here takes part in crowd, firehose, fan-out and ping. */
export const SYSTEMS: System[] = [agentbusOn(), ...PEER_SYSTEMS];
