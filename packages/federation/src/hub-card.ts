import { BusError, errorMessage, PATHS } from "@agentbus/protocol";
import { peerSettings } from "@agentbus/protocol/actions";
import { z } from "zod";
import { Dialler } from "./dialler.ts";
import { faultIn, type PeerAddress } from "./peer.ts";

/** What marks a hub's A2A agent card: the `uri` of an extension whose `params` are a `HubIdentity`. */
export const HUB_CAPABILITY = "agent-bus-hub";

export interface HubIdentity {
  readonly hub_id: string;
  readonly key: string;
}

const card = z.object({
  capabilities: z.object({ extensions: z.array(z.object({ uri: z.string(), params: z.unknown().optional() })) }),
});

const identity = z.object({ hub_id: peerSettings.shape.id, key: peerSettings.shape.key });

function identityIn(text: string): HubIdentity | undefined {
  try {
    const extension = card.parse(JSON.parse(text)).capabilities.extensions.find(({ uri }) => uri === HUB_CAPABILITY);
    const { hub_id, key } = identity.parse(extension?.params);
    return { hub_id, key: key[0] as string };
  } catch {
    return undefined;
  }
}

/** Who the hub at an address says it is. Nothing vouches for the key until a person has compared its fingerprint. */
export async function readHubCard(
  given: PeerAddress & { allow_http?: boolean },
): Promise<HubIdentity & { time?: number }> {
  const parsed = peerSettings.shape.url.safeParse(given.url);
  const address = { ...given, url: parsed.data ?? "" };
  const fault = parsed.error?.issues[0] ?? faultIn(address);
  if (fault) throw new BusError("invalid_request", fault.message);
  const dialler = new Dialler(address);
  const { status, date, text } = await dialler
    .request(PATHS.agentCard, { method: "GET" })
    .catch((error) => Promise.reject(new BusError("unavailable", errorMessage(error))))
    .finally(() => dialler.close());
  const found = identityIn(text);
  if (found) return { ...found, time: Date.parse(String(date)) || undefined };
  const remedy = status === 403 ? "set public_url at that hub to this address" : "check that it is an AgentBus hub";
  throw new BusError(
    "not_found",
    `${address.url} has no agent card with the ${HUB_CAPABILITY} capability (HTTP ${status}): ${remedy}`,
  );
}
