import type { OpenBrokerLog } from "./backend.ts";
import type { Backend, StorageSettings } from "./settings.ts";

export type Broker = Exclude<Backend, "embedded" | "memory">;

interface BrokerEntry {
  variable: string;
  address(settings: StorageSettings): unknown;
  /** A broker's client takes long to load, so only the chosen one is. */
  load(): Promise<{ openLog: OpenBrokerLog }>;
}

/** In the order in which they are preferred. */
export const BROKERS: Record<Broker, BrokerEntry> = {
  rabbitmq: {
    variable: "AGENT_BUS_RABBITMQ_URL",
    address: ({ rabbitmq }) => rabbitmq.url,
    load: () => import("./rabbitmq/index.ts"),
  },
  kafka: {
    variable: "KAFKA_BOOTSTRAP_SERVERS",
    address: ({ kafka }) => kafka.bootstrap_servers,
    load: () => import("./kafka/index.ts"),
  },
  nats: { variable: "AGENT_BUS_NATS_URL", address: ({ nats }) => nats.url, load: () => import("./nats/index.ts") },
  redis: { variable: "AGENT_BUS_REDIS_URL", address: ({ redis }) => redis.url, load: () => import("./redis/index.ts") },
};

export function isBroker(backend: Backend): backend is Broker {
  return backend in BROKERS;
}

/** The chosen backend, else the first configured broker, else `embedded`. It never touches the network. */
export function resolveBackend(settings: StorageSettings): Backend {
  const configured = (Object.keys(BROKERS) as Broker[]).filter((broker) => BROKERS[broker].address(settings));
  const backend = settings.log_backend ?? configured[0] ?? "embedded";
  if (isBroker(backend) && !configured.includes(backend)) {
    throw new Error(`the log backend is ${backend}, but it has no address: set ${BROKERS[backend].variable}`);
  }
  return backend;
}
