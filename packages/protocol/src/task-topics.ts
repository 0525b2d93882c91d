import { BusError, quote } from "./errors.ts";
import { suggestion } from "./suggest.ts";
import { patternsOverlap, segmentsOf, topicName, topicPattern } from "./topics.ts";

export const TASK_STATES = ["held", "pending", "processing", "done", "failed", "cancelled"] as const;

/** From the least urgent to the most. */
export const PRIORITIES = ["low", "normal", "high", "critical"] as const;

const ZONES = ["cluster", "uplink", "sandbox", "core", "local"] as const;

export const DEFAULT_CLAIM_PATTERN = "*.*.cluster.>";

export type TaskState = (typeof TASK_STATES)[number];
export type Priority = (typeof PRIORITIES)[number];

/** The last segment of a task's event. `progress` is ephemeral. */
export type TaskSignal = TaskState | "overdue" | "progress";

export type LogLevel = "debug" | "info" | "warn" | "error";

const SHAPE = "root.domain.zone.entity.aspect.pending";
/** Leaves room for the longest signal within a topic's 255 bytes. */
const MAX_TASK_TOPIC_BYTES = 252;

export function hasEnded(state: TaskState): boolean {
  return state === "done" || state === "failed" || state === "cancelled";
}

export function defaultTaskTopic(kind = "develop"): string {
  return `swarm.fleet.cluster.any.${kind}.pending`;
}

/** Whether a topic has the shape that only `dispatch` may use. */
export function isTaskTopic(topic: string): boolean {
  return topic.endsWith(".pending") && topic.split(".").length === 6;
}

/** Checks the shape of a task's topic. Only the hub knows its zones. */
export function taskTopic(text: string): string {
  const refuse = (remedy: string): never => {
    throw new BusError("invalid_request", `${quote(text)} is not a task topic: ${remedy}`);
  };
  const segments = topicName(text).split(".");
  if (segments.length !== 6) {
    refuse(`it has ${segments.length} of the six segments ${SHAPE}, as in ${defaultTaskTopic()}`);
  }
  if (segments[5] !== "pending")
    refuse(`end it in pending, not ${quote(segments[5])}; the hub gives the other signals`);
  if (Buffer.byteLength(text) > MAX_TASK_TOPIC_BYTES) refuse(`keep it within ${MAX_TASK_TOPIC_BYTES} bytes`);
  return text;
}

/** Checks that a pattern could fit some task. */
export function claimPattern(text: string): string {
  if (patternsOverlap(topicPattern(text), "*.*.*.*.*.pending")) return text;
  throw new BusError(
    "invalid_request",
    `${quote(text)} fits no task: a task's topic is ${SHAPE}, so write a pattern like swarm.dev.*.coder.*.pending or swarm.dev.>`,
  );
}

/** Refuses a task topic or claim pattern that names a zone which the hub does not have. */
export function checkZone(topic: string, extraZones: readonly string[]): void {
  const zone = segmentsOf(topic)[2] ?? "*";
  const zones = [...ZONES, ...extraZones];
  if (zone === "*" || zone === ">" || zones.includes(zone)) return;
  throw new BusError(
    "invalid_request",
    `${quote(zone)}, the third segment of ${quote(topic)}, is not one of this hub's zones: ${suggestion(zone, zones)}`,
  );
}

/** The topic on which a task's events with this signal appear. */
export function signalTopic(topic: string, signal: TaskSignal): string {
  return topic.slice(0, topic.lastIndexOf(".") + 1) + signal;
}

/** A name may hold dots, which would add segments. It cannot hold a tilde, so no two names share a segment. */
const agentSegment = (agent: string): string => agent.replaceAll(".", "~");

export function heartbeatTopic(agent: string): string {
  return `swarm.core.cluster.${agentSegment(agent)}.status.heartbeat`;
}

export function logTopic(zone: string, agent: string, action: string, level: LogLevel): string {
  return `swarm.logs.${zone}.${agentSegment(agent)}.${action}.${level}`;
}
