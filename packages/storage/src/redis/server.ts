import type { Durability } from "@agentbus/protocol";
import type { Redis } from "ioredis";
import type { BrokerContext } from "../backend.ts";
import type { Server } from "../broker/address.ts";
import { withDeadline } from "../broker/health.ts";
import { BrokerRefused, type DataLossRisk, refuseDataLoss } from "../broker/start-checks.ts";
import { CONNECT_TIMEOUT, clientFor, type Endpoint, endpointOf } from "./endpoint.ts";
import { findPrimary, SENTINEL_PORT } from "./sentinel.ts";
import type { RedisSettings } from "./settings.ts";

const OLDEST_VERSION = "6.2";

export interface RedisConnection {
  readonly client: Redis;
  readonly durability: Durability;
  /** Resolves with the reason once the connection is gone. */
  readonly lost: Promise<unknown>;
}

/** A Redis that data may be entrusted to: its address, TLS, credentials and settings. */
export class RedisServer {
  /** Safe to show. */
  readonly name: string;
  readonly secrets: readonly string[];
  readonly #endpoint: Endpoint;
  readonly #sentinels: Endpoint[];

  /** `variable` is where the URL came from, for errors. */
  constructor({ url = "", sentinels, tls }: RedisSettings, variable: string) {
    this.#endpoint = endpointOf(url, variable, tls);
    const sentinelVariable = variable.replace(/URL$/, "SENTINELS");
    this.#sentinels = (sentinels?.split(",") ?? []).map((each) =>
      endpointOf(each, sentinelVariable, tls, SENTINEL_PORT),
    );
    this.name = `Redis at ${this.#endpoint.address}`;
    this.secrets = [this.#endpoint, ...this.#sentinels].flatMap(({ secrets }) => secrets);
  }

  /** Where the primary is now. */
  async locate(): Promise<Server> {
    const { host, port } = this.#endpoint;
    return this.#sentinels.length > 0 ? findPrimary(this.#sentinels, host) : { host, port };
  }

  /** Connects and checks the server. The client never reconnects, so that every new connection is checked too. */
  async connect(context: Pick<BrokerContext, "settings" | "warn">): Promise<RedisConnection> {
    const { db } = this.#endpoint;
    const client = clientFor({ ...this.#endpoint, ...(await this.locate()) });
    let failure: unknown;
    client.on("error", (error) => {
      failure ??= error;
    });
    const lost = new Promise((resolve) => client.once("end", () => resolve(failure ?? "the connection was closed")));
    const prepare = async (): Promise<Durability> => {
      await client.connect();
      // Given as an option, a database that does not exist would leave the client on database 0.
      if (db !== 0) await client.select(db);
      return this.#inspect(client, context);
    };
    try {
      return { client, lost, durability: await withDeadline(prepare(), CONNECT_TIMEOUT) };
    } catch (error) {
      client.disconnect();
      throw failure ?? error;
    }
  }

  async #inspect(client: Redis, context: Pick<BrokerContext, "settings" | "warn">): Promise<Durability> {
    // Hosted servers often forbid CONFIG, so whatever INFO has is taken from there.
    const report = await client.info();
    const info = (field: string): string | undefined => new RegExp(`^${field}:(.*)$`, "m").exec(report)?.[1];
    const [version = OLDEST_VERSION, policy = ""] = [info("redis_version"), info("maxmemory_policy")];
    if (info("loading") === "1") throw new Error("it is loading its data");
    if (version.localeCompare(OLDEST_VERSION, "en", { numeric: true }) < 0) {
      throw new BrokerRefused(`${this.name} is version ${version}: use ${OLDEST_VERSION} or later`);
    }
    if (info("cluster_enabled") === "1") {
      throw new BrokerRefused(`${this.name} is part of a Redis Cluster: use a server that is not sharded`);
    }
    if (info("role") === "slave") throw new Error("it is a replica, and the hub needs the primary");

    const [appendOnly, evicts] = [info("aof_enabled") === "1", policy.startsWith("allkeys")];
    const risks: DataLossRisk[] = [];
    if (!appendOnly) {
      const problem = "appendonly is off, so a restart of Redis loses what came since its last snapshot";
      risks.push({ name: "appendonly", problem, remedy: "set appendonly yes" });
    }
    if (evicts) {
      const problem = `maxmemory-policy is ${policy}, so Redis deletes whole keys when it is full`;
      risks.push({ name: "maxmemory-policy", problem, remedy: "set maxmemory-policy noeviction" });
    }
    refuseDataLoss(context, this.name, risks);

    const setting = (name: string): Promise<string | undefined> =>
      client.config("GET", name).then(
        (reply) => (reply as string[])[1],
        () => undefined,
      );
    const [fsync, pauses] = await Promise.all([setting("appendfsync"), setting("no-appendfsync-on-rewrite")]);
    const synced = appendOnly && fsync === "always" && pauses === "no";
    let summary = "Written to Redis's append-only file, but not known to be synced: a power cut can lose the newest.";
    if (synced) summary = "Synced to Redis's append-only file before each reply.";
    if (!appendOnly) summary = "Held in Redis's memory: its restart loses what came since its last snapshot.";
    if (evicts) summary += " Redis may evict all of it when full.";
    return { survives_restart: appendOnly, survives_power_loss: synced, failover: false, summary };
  }
}
