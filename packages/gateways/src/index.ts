import type { A2aAnswer, A2aRequest } from "./a2a/answer.ts";
import type { Bridge } from "./nats/bridge.ts";
import type { BridgeOptions } from "./nats/session.ts";

export { A2A_VERSION, a2aCardParts } from "./a2a/card.ts";
export { BATCH_TYPE, STRUCTURED_TYPE } from "./events/event.ts";
export { eventFrames, takeEvents } from "./events/http.ts";
export { faultInSubjects } from "./nats/settings.ts";
export type { Bridge };

// These two load their SDKs on first use, so that a hub does not pay for a gateway that nobody uses.

let a2a: Promise<typeof import("./a2a/answer.ts")> | undefined;

export async function answerA2a(request: A2aRequest): Promise<A2aAnswer> {
  a2a ??= import("./a2a/answer.ts");
  return (await a2a).answerA2a(request);
}

export async function startBridge(options: BridgeOptions): Promise<Bridge> {
  return (await import("./nats/bridge.ts")).startBridge(options);
}
