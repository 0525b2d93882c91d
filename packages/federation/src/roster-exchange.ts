import { hash } from "node:crypto";
import type { AgentKey, Parts, RemoteRoster } from "@agentbus/core";
import { type Agent, formatTime, MIB } from "@agentbus/protocol";
import type { RosterNews, SharedAgent } from "@agentbus/protocol/actions";
import type { Health } from "./health.ts";
import type { Peer } from "./peer.ts";

// It has to fit in one request.
const MOST_SHARED = { agents: 10_000, bytes: 4 * MIB };

const lastSeenFirst = (left: SharedAgent, right: SharedAgent): number => (left.last_seen > right.last_seen ? -1 : 1);

/** What one link's two ends show each other of their agents. A list crosses only when it has changed. */
export class RosterExchange implements RemoteRoster {
  #theirs = new Map<string, SharedAgent>();
  #held: string | undefined;
  #heldByPeer: string | undefined;

  constructor(
    private readonly parts: Parts,
    private readonly peer: Peer,
    private readonly health: Health,
  ) {}

  news(): RosterNews {
    const agents = this.peer.tenants.flatMap((tenant) => {
      return this.parts.roster.list(tenant, "commons").map(({ scope: _, ...agent }) => ({ tenant, ...agent }));
    });
    // An online agent's time moves with each of its calls, so the other end uses that of its last contact.
    const lasting = agents.map((agent) => (agent.presence === "online" ? { ...agent, last_seen: "" } : agent));
    const version = hash("sha256", JSON.stringify(lasting), "base64url");
    if (version === this.#heldByPeer) return { version, holds: this.#held };
    let bytes = 0;
    const fitting = agents
      .sort(lastSeenFirst)
      .slice(0, MOST_SHARED.agents)
      .filter((agent) => {
        bytes += Buffer.byteLength(JSON.stringify(agent));
        return bytes <= MOST_SHARED.bytes;
      });
    return { version, holds: this.#held, agents: fitting };
  }

  take({ version, holds, agents }: RosterNews): void {
    this.#heldByPeer = holds;
    if (!agents) return;
    const linked = agents.filter(({ tenant }) => this.peer.tenants.includes(tenant));
    this.#theirs = new Map(linked.map((agent) => [`${agent.tenant}/${agent.agent_id}@${this.peer.id}`, agent]));
    this.#held = version;
  }

  list(tenant: string): Agent[] {
    return [...this.#theirs.values()].filter((agent) => agent.tenant === tenant).map((agent) => this.#view(agent));
  }

  find({ tenant, agent }: AgentKey): Agent | undefined {
    const shared = this.#theirs.get(`${tenant}/${agent}`);
    return shared && this.#view(shared);
  }

  #view({ tenant: _, ...agent }: SharedAgent): Agent {
    const { state, lastContact } = this.health;
    const wasOnline = agent.presence === "online" && lastContact !== undefined;
    return {
      ...agent,
      agent_id: `${agent.agent_id}@${this.peer.id}`,
      scope: "commons",
      presence: wasOnline && state !== "down" ? "online" : "offline",
      last_seen: wasOnline ? formatTime(lastContact) : agent.last_seen,
    };
  }
}
