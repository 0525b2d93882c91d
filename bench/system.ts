import type { Driver } from "@agentbus/client/load";
import type { ProgramName } from "../test/brokers/index.ts";

/** Something that carries messages: a broker with its client, or a hub with the SDK. */
export interface System {
  name: string;
  needs: ProgramName[];
  /** Starts a server with no data. */
  start(): Promise<Server>;
}

export interface Server extends Driver {
  version: string;
  /** Closes every connection and stops the server. */
  stop(): Promise<void>;
}
