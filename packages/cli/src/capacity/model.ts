import { DAY, DEFAULT_LIMITS, KIB, MIB, SECOND } from "@agentbus/protocol";
import { FIGURES } from "./figures.ts";

// A hub's core is one thread, so its time is the limit. A message costs a fixed part, a part for each recipient, and a
// part for each byte that is taken in or handed out. Three measured rates give those three numbers; a fourth gives the
// fixed part again for senders that each wait for their confirmation, and so share commits less.

/** One backend's measurements. Rates are messages per second. */
export interface Measured {
  readonly machine: string;
  readonly date: string;
  /** 1 KiB to one reader, with many sends in flight on each connection. */
  readonly pipelined: number;
  /** The same, with one in flight on each. */
  readonly crowd: number;
  /** One sender that waits for each confirmation. */
  readonly single: number;
  /** Pipelined, to `FITTED_AT.recipients` subscribers. */
  readonly fanOut: number;
  /** Pipelined, with `FITTED_AT.payloadBytes` each. */
  readonly large: number;
  /** The hub's resident memory with no agent, and what one that waits on its own connection adds. */
  readonly baseBytes: number;
  readonly agentBytes: number;
  /** What each 1 KiB message adds to the home's database, and to its log. Beside a broker that log is soon freed. */
  readonly databaseBytes: number;
  readonly logBytes: number;
}

export const FITTED_AT = { recipients: 100, payloadBytes: 64 * KIB };

/** A hub is planned to be this busy, which leaves room for bursts and for catching up. */
const TARGET_LOAD = 0.5;
/** RabbitMQ's docs advise at most about 5,000 quorum queues, and an agent has two. */
const RABBITMQ_AGENTS = 2500;
/** Assumed, not measured: a cautious rate for one Kafka partition, and the hub's default count. */
const KAFKA = { partitionBytesPerSecond: 5 * MIB, partitions: 4 };

export interface Load {
  readonly recipients: number;
  readonly payloadBytes: number;
  /** Sends in flight on each connection, and connections. By default many senders with one each. */
  readonly inFlight?: number;
  readonly senders?: number;
}

export function measuredOn(backend: string): Measured | undefined {
  return Object.hasOwn(FIGURES, backend) ? FIGURES[backend] : undefined;
}

/** The messages per second that one hub carries, flat out. */
export function capacity(measured: Measured, load: Load): number {
  const { recipients, payloadBytes, inFlight = 1, senders = Number.POSITIVE_INFINITY } = load;
  const base = 1 / measured.pipelined;
  const perRecipient = Math.max(0, 1 / measured.fanOut - base) / (FITTED_AT.recipients - 1);
  const perByte = Math.max(0, 1 / measured.large - base) / (2 * (FITTED_AT.payloadBytes - KIB));
  const unshared = Math.max(0, 1 / measured.crowd - base) / inFlight;
  const extra = (recipients - 1) * perRecipient + Math.max(0, payloadBytes - KIB) * (recipients + 1) * perByte;
  // Few senders are held back by waiting for each commit.
  return Math.min(1 / (base + unshared + extra), (senders * inFlight) / (1 / measured.single + extra));
}

export interface Plan {
  readonly hubs: number;
  readonly limited_by: "rate" | "participants";
  readonly replicas_per_hub: number;
  readonly capacity_per_hub: number;
  readonly load_per_hub: number;
  readonly memory_bytes_per_hub: number;
  /** For the journal's day. */
  readonly home_bytes_per_hub: number;
  readonly broker_bytes?: number;
  readonly kafka_partitions?: number;
  /** What `limits.tenant_bytes_per_day` must be, if the default is too low. */
  readonly tenant_bytes_per_day?: number;
}

export function plan(backend: string, measured: Measured, need: Load & { participants: number; rate: number }): Plan {
  const { participants, rate, payloadBytes } = need;
  const most = capacity(measured, need);
  const forRate = Math.ceil(rate / (most * TARGET_LOAD));
  const forAgents = Math.ceil(participants / (backend === "rabbitmq" ? RABBITMQ_AGENTS : DEFAULT_LIMITS.tenant_agents));
  const hubs = Math.max(forRate, forAgents);
  const perDay = (rate * DAY) / SECOND;
  const isEmbedded = backend === "embedded";
  const loggedBytes = payloadBytes + (FIGURES.embedded?.logBytes ?? KIB) - KIB;
  const recordBytes = isEmbedded ? loggedBytes : loggedBytes - measured.logBytes;
  const daily = (bytes: number): number => Math.ceil((perDay * bytes) / hubs);
  const dailyBytes = daily(loggedBytes);
  const partitions = Math.ceil((rate * recordBytes) / hubs / KAFKA.partitionBytesPerSecond);
  return {
    hubs,
    limited_by: forAgents > forRate ? "participants" : "rate",
    replicas_per_hub: isEmbedded ? 1 : 2,
    capacity_per_hub: Math.round(most),
    load_per_hub: rate / hubs / most,
    memory_bytes_per_hub: Math.ceil(measured.baseBytes + (participants / hubs) * measured.agentBytes),
    home_bytes_per_hub: daily(measured.databaseBytes + (isEmbedded ? recordBytes : 0)),
    broker_bytes: isEmbedded ? undefined : Math.ceil(perDay * recordBytes),
    kafka_partitions: backend === "kafka" ? Math.max(KAFKA.partitions, partitions) : undefined,
    tenant_bytes_per_day: dailyBytes > DEFAULT_LIMITS.tenant_bytes_per_day ? dailyBytes : undefined,
  };
}
