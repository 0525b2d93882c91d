// Real brokers on loopback, for tests and benchmarks. Test files also want `describeWith` from ./describe-with.ts.
import type { Broker, BrokerName, BrokerOptions } from "./broker.ts";
import { startKafka } from "./kafka.ts";
import { startNats } from "./nats.ts";
import { startRabbitMq } from "./rabbitmq.ts";
import { startRedis } from "./redis.ts";

export { BROKER_NAMES, type Broker, type BrokerName, type BrokerOptions } from "./broker.ts";
export { type Certificates, makeCertificates } from "./certificates.ts";
export type { KafkaBroker, KafkaOptions } from "./kafka.ts";
export { isInstalled, type ProgramName, programPath } from "./programs.ts";
export type { RabbitMqBroker, RabbitMqOptions } from "./rabbitmq.ts";
export { ServerProcess, temporaryFolder } from "./server-process.ts";
export { startKafka, startNats, startRabbitMq, startRedis };

const LAUNCHERS = { rabbitmq: startRabbitMq, kafka: startKafka, nats: startNats, redis: startRedis };

export function startBroker(name: BrokerName, options?: BrokerOptions): Promise<Broker> {
  return LAUNCHERS[name](options);
}
