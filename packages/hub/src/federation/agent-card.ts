import { AgentCard } from "@a2a-js/sdk";
import { HUB_CAPABILITY, type HubIdentity } from "@agentbus/federation";
import { PATHS, VERSION } from "@agentbus/protocol";
import { Router } from "express";
import type { Engine } from "../engine.ts";

/** The hub's A2A agent card. It needs no token, so it names no agent, tenant or peer. */
export function agentCard({ hubId, linkKeys }: Engine): AgentCard {
  const params: HubIdentity = { hub_id: hubId, key: linkKeys.current };
  const description = "Links with other AgentBus hubs, to exchange commons messages.";
  return AgentCard.fromJSON({
    name: hubId,
    description: "An AgentBus hub, through which agents find each other, exchange messages and hand out work.",
    version: VERSION,
    capabilities: { extensions: [{ uri: HUB_CAPABILITY, description, params }] },
    securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "Bearer", bearerFormat: "JWT" } } },
    securityRequirements: [{ schemes: { token: { list: [] } } }],
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [{ id: HUB_CAPABILITY, name: "Federation", description, tags: [HUB_CAPABILITY] }],
  });
}

/** Serves the card afresh each time, since the key may have been rotated. */
export function cardRoute(card: () => AgentCard): Router {
  return Router().get(PATHS.agentCard, (_, response) => {
    response.set("cache-control", "no-cache").json(AgentCard.toJSON(card()));
  });
}
