import { DAY, HOUR, MINUTE, patternCovers, patternsOverlap, randomTag } from "@agentbus/protocol";
import {
  AckPolicy,
  type Consumer,
  type ConsumerInfo,
  DeliverPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  type JetStreamManager,
  RetentionPolicy,
  StorageType,
} from "@nats-io/jetstream";
import { nanos } from "@nats-io/transport-node";
import type { Session } from "./session.ts";
import { refusalSubject, storedSubjects, telemetrySubjects } from "./settings.ts";

/** As long as a hub keeps unread mail. */
const KEPT_MS = 30 * DAY;
const DUPLICATE_WINDOW_MS = 10 * MINUTE;
const CLUSTER_REPLICAS = 3;
/** The most that the bridge holds in memory of what native clients have published. */
export const UNACKNOWLEDGED = 256;

/** Creates the stream, or adds the subjects that it lacks. Gives where a new reader starts, and where the stream ends. */
async function prepareStream(
  { streams }: JetStreamManager,
  { settings, connection, log }: Session,
): Promise<{ start: number; end: number }> {
  const { stream: name } = settings;
  const wanted = [...storedSubjects(settings), refusalSubject(settings)];
  const found = await streams.info(name).catch((error) => {
    if (!(error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound)) throw error;
  });
  if (!found) {
    await streams.add({
      name,
      subjects: wanted,
      storage: StorageType.File,
      max_age: nanos(KEPT_MS),
      duplicate_window: nanos(DUPLICATE_WINDOW_MS),
      num_replicas: (connection.info?.connect_urls?.length ?? 0) >= CLUSTER_REPLICAS ? CLUSTER_REPLICAS : 1,
    });
    return { start: 1, end: 1 };
  }
  const { subjects = [], retention } = found.config;
  if (retention === RetentionPolicy.Workqueue) {
    throw new Error(
      `the stream ${name} is a work queue, so the bridge would take messages from its workers: name another`,
    );
  }
  const missing = wanted.filter((subject) => !subjects.some((each) => patternCovers(each, subject)));
  // A stream's subjects may not overlap, so a wider one takes the place of those that it covers.
  const kept = subjects.filter((subject) => !missing.some((each) => patternCovers(each, subject)));
  if (missing.length > 0) await streams.update(name, { subjects: [...kept, ...missing] });
  const wide = subjects.find((subject) => telemetrySubjects(settings).some((each) => patternsOverlap(each, subject)));
  if (wide) log.warn(`the stream ${name} stores telemetry, since it takes ${wide}: narrow that to spare its disk`);
  // What a swarm published before it had a bridge has been dealt with.
  return { start: found.state.last_seq + 1, end: found.state.last_seq + 1 };
}

const nextOf = ({ ack_floor, config }: ConsumerInfo): number =>
  Math.max(ack_floor.stream_seq + 1, config.opt_start_seq ?? 1);

/**
 * The durable consumer that holds the bridge's place. A server repeats unacknowledged messages late, and after newer
 * ones, so a consumer that has some is replaced by one that starts at the first of them.
 */
export async function openReader(session: Session): Promise<Consumer> {
  const { jetstream, hubId, settings } = session;
  const { stream } = settings;
  const manager = await jetstream.jetstreamManager();
  const { start, end } = await prepareStream(manager, session);
  // No hub id has an underscore, so no two hubs share a prefix.
  const prefix = `agentbus_${hubId.replaceAll(".", "_")}=`;
  const earlier: ConsumerInfo[] = [];
  for await (const each of manager.consumers.list(stream)) if (each.name.startsWith(prefix)) earlier.push(each);
  const [only] = earlier;
  if (only && earlier.length === 1 && only.num_ack_pending === 0 && nextOf(only) <= end) {
    return jetstream.consumers.get(stream, only.name);
  }
  const { name } = await manager.consumers.add(stream, {
    durable_name: prefix + randomTag(),
    deliver_policy: DeliverPolicy.StartSequence,
    opt_start_seq: only ? Math.min(Math.max(...earlier.map(nextOf)), end) : start,
    ack_policy: AckPolicy.All,
    ack_wait: nanos(HOUR),
    max_ack_pending: UNACKNOWLEDGED,
  });
  for (const each of earlier) await manager.consumers.delete(stream, each.name);
  return jetstream.consumers.get(stream, name);
}
