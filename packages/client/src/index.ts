export {
  type ActionName,
  type Agent,
  BusError,
  type DeadLetter,
  type ErrorCode,
  type FeedItem,
  type Input,
  type Message,
  type Output,
  RawJson,
  type Task,
} from "@agentbus/protocol";
export { AgentBus, type CallOptions, type ClientOptions } from "./agent-bus.ts";
export { type AskOptions, NoReply } from "./ask.ts";
export { type ConnectOptions, connect, createClient, findEndpoint } from "./connect.ts";
export { decodeExact, encodeExact } from "./exact-json.ts";
export { type Job, PermanentFailure, type StopReason, type TaskHandler } from "./job.ts";
export { type Environment, findLocalHub, homeFolder, type LocalHub, NoLocalHub } from "./local-hub.ts";
export type { MessagesOptions } from "./messages.ts";
export { prepareSwarm, type Swarm, type SwarmOptions, swarmTopic } from "./swarm.ts";
export { type BusTool, type BusTools, type BusToolsOptions, busTools } from "./tools/bus-tools.ts";
export { busCapabilityPrompt } from "./tools/prompt.ts";
export type { Decode, Endpoint, Transport } from "./transport.ts";
export type { WorkOptions } from "./work.ts";
