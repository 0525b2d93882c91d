import { BusError, type Durability, quote, randomTag } from "@agentbus/protocol";
import { BrokerHealth } from "../broker/health.ts";
import { BrokerRefused } from "../broker/start-checks.ts";
import type { StorageOptions } from "../home-logs.ts";
import { hubKey } from "../redis/keys.ts";
import { RedisServer } from "../redis/server.ts";
import type { Backend } from "../settings.ts";
import { Lease } from "./lease.ts";
import { siteKeys } from "./scripts.ts";
import { SiteConnection } from "./site-connection.ts";

const FORMAT_VERSION = 1;

export interface SiteOptions extends StorageOptions {
  /** Names the hub's key without giving it away. */
  readonly keyId: string;
  /** How long a silent holder keeps the lease. */
  readonly leaseMs: number;
}

export interface ReplicaAddress {
  readonly host: string;
  readonly port: number;
}

/** The replica that has the lease. */
export interface Holder {
  readonly token: string;
  readonly backend: Backend;
  /** Missing while it is starting. */
  readonly address: ReplicaAddress | undefined;
}

/** One process's part in a site: the replicas of one hub, which meet in Redis. It connects whenever it has to. */
export class Site {
  /** What Redis said of itself at the last connection. */
  durability: Durability | undefined;
  readonly #process = randomTag();
  readonly #server: RedisServer;
  readonly #health: BrokerHealth;
  #connection: SiteConnection | undefined;

  constructor(private readonly options: SiteOptions) {
    this.#server = new RedisServer(options.settings.state, "AGENT_BUS_STATE_URL");
    const { name, secrets } = this.#server;
    this.#health = new BrokerHealth({ broker: `the state store, ${name},`, secrets, warn: options.warn });
  }

  /** Takes the lease if it is free, or else says who has it. This process must be done with any earlier lease. */
  async contend(backend: Backend): Promise<{ lease: Lease; holder?: never } | { lease?: never; holder: Holder }> {
    const { leaseMs, clock } = this.options;
    if (!this.#connection || this.#connection.ended.aborted) this.#connection = await this.#connect();
    const connection = this.#connection;
    const token = randomTag() + randomTag();
    const held = await connection.run<[string, Backend, string] | null>("acquire", [
      token,
      this.#process,
      backend,
      leaseMs,
    ]);
    if (held)
      return { holder: { token: held[0], backend: held[1], address: held[2] ? JSON.parse(held[2]) : undefined } };
    const lease = new Lease(connection, token, leaseMs, clock);
    await lease.renew();
    return { lease };
  }

  close(): void {
    this.#connection?.end(new BusError("unavailable", "this replica has stopped: retry"));
  }

  async #connect(): Promise<SiteConnection> {
    const { settings, hubId, warn } = this.options;
    // The operator hears of the accepted risks once.
    const opened = await this.#server.connect({ settings, warn: this.durability ? () => {} : warn }).catch((error) => {
      throw error instanceof BrokerRefused ? error : this.#health.unavailable(error);
    });
    this.durability = opened.durability;
    const { sentinels, copies = sentinels === undefined ? 0 : 1 } = settings.state;
    const connection = new SiteConnection(opened, siteKeys(hubId), this.#health, copies);
    try {
      await this.#checkMembership(connection);
      return connection;
    } catch (error) {
      opened.client.disconnect();
      throw error;
    }
  }

  /** Redis pairs each hub id with one key, in both directions. The first replica's word stands. */
  async #checkMembership(connection: SiteConnection): Promise<void> {
    const { hubId, keyId } = this.options;
    const { name } = this.#server;
    // It writes only what is missing, which a full Redis refuses.
    const agree = (key: string, value: string): Promise<string | null> =>
      connection.call(
        async (client) => (await client.get(key)) ?? client.set(key, value, "NX").then(() => client.get(key)),
      );

    const [keyRecord, idRecord] = [hubKey(hubId, "key"), `agent_bus:hub_with_key:${keyId}`];
    const refuseOtherId = (recorded: string | null): void => {
      if (recorded === null || recorded === hubId) return;
      throw new BrokerRefused(
        `${name} knows this hub's key as that of hub ${quote(recorded)}, whose mail and state the hub ${quote(hubId)} ` +
          `would not see: set AGENT_BUS_HUB_ID=${recorded}, or give a new hub a key of its own. ` +
          `If nothing of ${quote(recorded)} is needed, delete ${idRecord} in Redis`,
      );
    };
    refuseOtherId(await connection.call((client) => client.get(idRecord)));
    if ((await agree(keyRecord, keyId)) !== keyId) {
      throw new BrokerRefused(
        `the other replicas of hub ${quote(hubId)} have another key, so no token would work at both: give this one ` +
          `their hub.key. To change the key, stop every replica and delete ${keyRecord} in ${name}`,
      );
    }
    refuseOtherId(await agree(idRecord, hubId));
    const version = Number(await agree(hubKey(hubId, "format"), String(FORMAT_VERSION)));
    if (version > FORMAT_VERSION) {
      throw new BrokerRefused(
        `the state in ${name} has format version ${version} and this AgentBus reads up to ${FORMAT_VERSION}: upgrade it`,
      );
    }
  }
}
