import {
  heartbeatTopic,
  isTaskTopic,
  logTopic,
  patternCovers,
  patternsOverlap,
  quote,
  signalTopic,
  TASK_STATES,
} from "@agentbus/protocol";

/** Tasks that native workers do. */
export interface WorkerSettings {
  readonly topic: string;
  /** How many are out at once. */
  readonly concurrency: number;
  /** How long a worker may be silent, in milliseconds. */
  readonly timeout: number;
}

export interface BridgeSettings {
  readonly stream: string;
  /** The first segments of the task topics to bridge. */
  readonly roots: readonly string[];
  /** Patterns of other topics to bridge. */
  readonly topics: readonly string[];
  readonly workers: readonly WorkerSettings[];
  /** The one name under which all native clients act. */
  readonly agent: string;
}

const STORED_SIGNALS = [...TASK_STATES, "overdue", "preempted"];
const LOG_LEVELS = ["debug", "info", "warn", "error"] as const;

/** A stream cannot leave subjects out, so to keep telemetry off its disk it lists each signal instead of `swarm.>`. */
export function storedSubjects({ roots, topics }: Pick<BridgeSettings, "roots" | "topics">): string[] {
  return [...roots.flatMap((root) => STORED_SIGNALS.map((signal) => `${root}.*.*.*.*.${signal}`)), ...topics];
}

export function telemetrySubjects({ roots }: Pick<BridgeSettings, "roots">): string[] {
  const logs = LOG_LEVELS.map((level) => logTopic("*", "*", "*", level));
  return [heartbeatTopic("*"), ...logs, ...roots.map((root) => `${root}.*.*.*.*.progress`)];
}

export function refusalSubject({ stream }: Pick<BridgeSettings, "stream">): string {
  return `agentbus.refused.${stream}`;
}

/** What is wrong with the subjects that some settings name, if anything. */
export function faultInSubjects(settings: BridgeSettings): string | undefined {
  const { roots, topics, workers } = settings;
  const rootOf = (pattern: string): string => pattern.split(".", 1)[0] as string;
  const open = [...roots, ...topics].find((pattern) => /^([*>$]|_INBOX)/.test(pattern));
  if (open) return `${quote(open)} could reach NATS's own subjects: start it with a plain word, as in builds.>`;
  const taken = [...telemetrySubjects(settings), refusalSubject(settings)];
  for (const subject of storedSubjects(settings)) {
    const other = taken.find((each) => patternsOverlap(each, subject));
    if (other) return `${quote(subject)} overlaps ${quote(other)}, which is bridged already: narrow it, or take it out`;
    taken.push(subject);
  }
  const stray = workers.find(({ topic }) => !roots.includes(rootOf(topic)));
  return stray && `the workers' topic ${quote(stray.topic)} is not bridged: start it with one of roots (${roots})`;
}

/** Whether a topic, with any signal, is that of tasks which native workers do. */
export function isForWorkers({ workers }: BridgeSettings, topic: string): boolean {
  const pending = signalTopic(topic, "pending");
  return isTaskTopic(pending) && workers.some((each) => patternCovers(each.topic, pending));
}
