import type { AgentBus, Input } from "@agentbus/client";
import { readHubCard } from "@agentbus/federation";

/** Makes `hub` trust the one at `url`, as `agentbus hub add` does. Gives the peer's id. */
export async function addPeer(hub: AgentBus, url: string, terms: Partial<Input<"register_hub">> = {}) {
  const { hub_id: id, key } = await readHubCard({ url });
  await hub.call("register_hub", { id, key, url, ...terms });
  return id;
}
