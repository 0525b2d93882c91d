import { type Agent, splitAddress } from "@agentbus/protocol";
import type { AgentKey } from "./roster.ts";

/** What one linked hub shows of its agents, each under its address `name@hub`. */
export interface RemoteRoster {
  list(tenant: string): Agent[];
  find(key: AgentKey): Agent | undefined;
}

/** The agents of linked hubs. They show in the roster, and have no mailbox here. */
export class RemoteAgents {
  readonly #hubs = new Map<string, RemoteRoster>();

  set(hub: string, roster: RemoteRoster): void {
    this.#hubs.set(hub, roster);
  }

  delete(hub: string): void {
    this.#hubs.delete(hub);
  }

  list(tenant: string): Agent[] {
    return [...this.#hubs.values()].flatMap((roster) => roster.list(tenant));
  }

  presenceOf(key: AgentKey): "online" | "offline" | "unknown" {
    return this.#hubs.get(splitAddress(key.agent).hub ?? "")?.find(key)?.presence ?? "unknown";
  }
}
