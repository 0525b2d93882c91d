// Nothing here may load zod: short-lived commands import this file. The schemas are in `@agentbus/protocol/actions`.
export type {
  Action,
  ActionName,
  Agent,
  AuditEntry,
  DeadLetter,
  DeadLetterReason,
  Durability,
  Finding,
  Identity,
  Input,
  KeyedAction,
  ListenInput,
  Message,
  Output,
  Parsed,
  Scope,
  ServedAction,
  Task,
  TaskAction,
  TokenInfo,
} from "./actions/index.ts";
export { type Clock, DAY, formatTime, HOUR, MINUTE, SECOND, systemClock } from "./clock.ts";
export { BusError, ERROR_STATUS, type ErrorBody, type ErrorCode, errorMessage, type Failure, quote } from "./errors.ts";
export { FeedBuffer } from "./feed-buffer.ts";
export { HOME_FILES, isLoopback, type LocalAddress, type LocalProof, proofText } from "./home.ts";
export { hashTag, isTimeOrderedId, randomTag, timeOfId, timeOrderedId } from "./ids.ts";
export { parseEnvelope, parseKeepingRaw } from "./json.ts";
export { DEFAULT_LIMITS, type Limits, MAX_NESTING, MAX_RECEIVE, MIN_NESTING } from "./limits.ts";
export {
  agentAddress,
  agentName,
  DEFAULT_TENANT,
  foldName,
  hubId,
  matchesGlob,
  mayActAs,
  RESERVED_SENDER,
  splitAddress,
  tenantName,
} from "./names.ts";
export { escaped, RawJson, type Serialisable, stringify } from "./raw-json.ts";
export { hasRole, ROLES, type Role } from "./roles.ts";
export { nearest, suggestion } from "./suggest.ts";
export {
  checkZone,
  claimPattern,
  DEFAULT_CLAIM_PATTERN,
  defaultTaskTopic,
  hasEnded,
  heartbeatTopic,
  isTaskTopic,
  type LogLevel,
  logTopic,
  PRIORITIES,
  type Priority,
  signalTopic,
  TASK_STATES,
  type TaskSignal,
  type TaskState,
} from "./task-topics.ts";
export { patternCovers, patternsOverlap, segmentsOf, topicName, topicPattern } from "./topics.ts";
export { newTrial, TRIAL_TENANT, trialOf, trialPrefix } from "./trials.ts";
export { Turns } from "./turns.ts";
export { formatSize, GIB, KIB, MIB, parseDuration, parseSize } from "./units.ts";
export { jsonLine, safeText, UNSEEN } from "./unseen.ts";
export { VERSION } from "./version.ts";
export { type FeedItem, FRAME_LIMITS_HEADER, LONG_POLL_MS, PATHS, type Reply, STREAM_PROTOCOL } from "./wire.ts";
