import { isDeepStrictEqual } from "node:util";
import type { Parts } from "@agentbus/core";
import type { Peer, Peers } from "@agentbus/federation";
import { RESERVED_SENDER } from "@agentbus/protocol";

const KEY = "configured-peers";

type Terms = Pick<Peer, "id" | "key" | "tenants" | "export" | "import" | "transit" | "reaches"> & { url?: string };

function termsOf({ id, url, key, tenants, export: exported, import: imported, transit, reaches }: Peer): Terms {
  return { id, ...(url && { url }), key, tenants, export: exported, import: imported, transit, reaches };
}

async function recordChanges({ context: { storage }, audit }: Parts, peers: Peers): Promise<void> {
  const before: Terms[] = JSON.parse((await storage.state.get([KEY]))[0] ?? "[]");
  const now = peers
    .list()
    .filter(({ source }) => source === "config")
    .map(termsOf);
  if (isDeepStrictEqual(before, now)) return;
  for (const id of new Set([...before, ...now].map((terms) => terms.id))) {
    const [was, is] = [before, now].map((list) => list.find((terms) => terms.id === id));
    if (isDeepStrictEqual(was, is)) continue;
    for (const tenant of new Set([...(was?.tenants ?? []), ...(is?.tenants ?? [])])) {
      const { tenants = [], ...terms } = is ?? { id };
      const [action, details] = tenants.includes(tenant) ? ["configure_hub", terms] : ["unconfigure_hub", { id }];
      await audit.record(tenant, { kind: "peer", action, by: RESERVED_SENDER, details });
    }
  }
  await storage.commit({ stateWrites: [{ key: KEY, value: JSON.stringify(now) }] });
}

/**
 * Puts changes to the YAML file's peers in the audit trail, those made while the hub was down too. The result stops
 * that, and waits for what is under way.
 */
export function auditConfiguredPeers(parts: Parts, peers: Peers): () => Promise<unknown> {
  let recording: Promise<unknown> = Promise.resolve();
  const unwatch = peers.watch(() => {
    recording = recording
      .then(() => recordChanges(parts, peers))
      .catch((error) => parts.context.events.emit("fault", { during: "auditing the configured peers", error }));
  });
  return () => {
    unwatch();
    return recording;
  };
}
