import type { Clock } from "@agentbus/protocol";
import type { BusLog } from "./bus-log.ts";
import type { StorageSettings } from "./settings.ts";
import type { StateStore } from "./state-store.ts";

/** A log's view of the lease that it is opened under. */
export interface Fence {
  /** How long a silent holder keeps the lease. */
  readonly ms: number;
  /** Whether it is sure to hold still. Look just before a write to the broker, which could not be taken back. */
  readonly held: boolean;
  /** Rejects unless no other replica had taken over by some moment after the call. */
  confirm(): Promise<void>;
}

export const LEASE_IN_DOUBT = "this replica may have lost its lease";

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
  /** Set when the hub is one of several replicas, so that another may take the log over while this one is paused. */
  readonly fence?: Fence;
  /** Tells the operator of something that no caller hears of, such as a lost connection. */
  warn(message: string): void;
}

/** Each broker's folder exports one. It rejects with `BusLogUnavailable` within 15 s if the broker is out of reach. */
export type OpenBrokerLog = (context: BrokerContext) => Promise<BusLog>;
