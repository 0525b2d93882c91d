// `@agentbus/client/bridge`: what the stdio bridge needs beyond the SDK.
export { AgentTransport, clientOf } from "./agent-transport.ts";
export { ensureLocalHub, type HubStarter, isRunning } from "./start-hub.ts";
