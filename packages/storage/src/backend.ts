import type { Clock } from "@agentbus/protocol";
import type { BusLog } from "./bus-log.ts";
import type { StorageSettings } from "./settings.ts";
import type { StateStore } from "./state-store.ts";

/** What a broker's log is opened with. */
export interface BrokerContext {
  readonly settings: StorageSettings;
  /** Starts every name at the broker, so that hubs can share one. */
  readonly hubId: string;
  /** The id of the state store. A broker that records another one for this hub id must refuse to open. */
  readonly installation: string;
  /** For the log's own bookkeeping, under keys that start with `log/BACKEND/`. */
  readonly state: StateStore;
  readonly clock: Clock;
  /** Tells the operator of something that no caller hears of, such as a lost connection. */
  warn(message: string): void;
}

/** Each broker's folder exports one. It rejects with `BusLogUnavailable` within 15 s if the broker is out of reach. */
export type OpenBrokerLog = (context: BrokerContext) => Promise<BusLog>;
