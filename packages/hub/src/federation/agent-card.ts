import { HUB_CAPABILITY, type HubIdentity } from "@agentbus/federation";
import { a2aCardParts } from "@agentbus/gateways";
import { PATHS, VERSION } from "@agentbus/protocol";
import { Router } from "express";
import type { Engine } from "../engine.ts";

/** The hub's A2A agent card, in its JSON form. It needs no token, so it names no agent, tenant or peer. */
function agentCard({ hubId, linkKeys }: Engine, hubUrl: string): object {
  const { supportedInterfaces, capabilities, skills } = a2aCardParts(hubUrl + PATHS.a2a);
  const params: HubIdentity = { hub_id: hubId, key: linkKeys.current };
  const description = "Links with other AgentBus hubs, to exchange commons messages.";
  return {
    name: hubId,
    description: "An AgentBus hub, through which agents find each other, exchange messages and hand out work.",
    version: VERSION,
    supportedInterfaces,
    capabilities: { ...capabilities, extensions: [{ uri: HUB_CAPABILITY, description, params }] },
    securitySchemes: { token: { httpAuthSecurityScheme: { scheme: "Bearer", bearerFormat: "JWT" } } },
    securityRequirements: [{ schemes: { token: { list: [] } } }],
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [...skills, { id: HUB_CAPABILITY, name: "Federation", description, tags: [HUB_CAPABILITY] }],
  };
}

/** Serves the card afresh each time, since the key may have been rotated. */
export function cardRoute(engine: Engine): Router {
  return Router().get(PATHS.agentCard, ({ protocol, headers }, response) => {
    // The site guard has checked the host.
    const hubUrl = engine.config.public_url ?? `${protocol}://${headers.host}`;
    response.set("cache-control", "no-cache").json(agentCard(engine, hubUrl));
  });
}
