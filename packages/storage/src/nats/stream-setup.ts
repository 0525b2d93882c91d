import { setTimeout as sleep } from "node:timers/promises";
import type { Durability } from "@agentbus/protocol";
import {
  DiscardPolicy,
  JetStreamApiCodes,
  JetStreamApiError,
  type JetStreamManager,
  RetentionPolicy,
  StorageType,
  type StreamConfig,
  type StreamInfo,
} from "@nats-io/jetstream";
import { RequestError } from "@nats-io/transport-node";
import type { BrokerContext } from "../backend.ts";
import { brokerName } from "../broker/names.ts";
import { checkInstallation, type DataLossRisk, refuseDataLoss } from "../broker/start-checks.ts";

const CLUSTER_REPLICAS = 3;
/** Streams have metadata only from NATS 2.10 on, so the installation is kept in the description. */
const DESCRIPTION = "AgentBus installation ";
const PROBES = { count: 40, pauseMs: 50 };

export function streamNames(hubId: string): { stream: string; subjectPrefix: string } {
  const parts = [hubId, "agent_bus"];
  return { stream: brokerName(parts, { separator: "_" }), subjectPrefix: `${brokerName(parts)}.` };
}

function risksOf(config: StreamConfig): DataLossRisk[] {
  const discardsOld = config.discard !== DiscardPolicy.New;
  const settings: [name: keyof StreamConfig, risky: boolean, safe: string][] = [
    ["storage", config.storage !== StorageType.File, "file"],
    ["retention", config.retention !== RetentionPolicy.Limits, "limits"],
    ["max_age", config.max_age > 0, "0"],
    ["max_msgs", config.max_msgs > 0 && discardsOld, "-1, or discard to new"],
    ["max_bytes", config.max_bytes > 0 && discardsOld, "-1, or discard to new"],
    ["max_msgs_per_subject", config.max_msgs_per_subject > 0 && !config.discard_new_per_subject, "-1"],
  ];
  return settings
    .filter(([, risky]) => risky)
    .map(([name, , safe]) => ({
      name,
      problem: `the stream ${config.name} has ${name} ${config[name]}, under which unread messages can go`,
      remedy: `set it to ${safe}`,
    }));
}

/** The hub's stream, created if there is none, and checked. `broker` names the server in errors. */
export async function prepareStream(
  { streams }: JetStreamManager,
  context: BrokerContext,
  { broker, clustered }: { broker: string; clustered: boolean },
): Promise<StreamInfo> {
  const { stream, subjectPrefix } = streamNames(context.hubId);
  const description = DESCRIPTION + context.installation;
  const info = await streams.info(stream).catch((error) => {
    if (!(error instanceof JetStreamApiError && error.code === JetStreamApiCodes.StreamNotFound)) throw error;
    return streams.add({
      name: stream,
      description,
      subjects: [`${subjectPrefix}>`],
      storage: StorageType.File,
      discard: DiscardPolicy.New,
      num_replicas: context.settings.nats.replicas ?? (clustered ? CLUSTER_REPLICAS : 1),
    });
  });
  // Without its leader a stream reports a stale end, which would be taken for a loss.
  if (info.config.num_replicas > 1 && !info.cluster?.leader) throw new Error(`the stream ${stream} has no leader`);
  const { description: found = "" } = info.config;
  const claimed = found.startsWith(DESCRIPTION);
  if (claimed) checkInstallation(context, broker, found.slice(DESCRIPTION.length), `the stream ${stream}`);
  refuseDataLoss(context, broker, risksOf(info.config));
  // An operator may create the stream beforehand, to choose its placement and limits.
  return claimed ? info : streams.update(stream, { description });
}

/**
 * A cluster's servers learn of a new stream or leader a moment after it exists, and until then nobody answers a publish.
 * The probe names another stream, so it is refused and not stored.
 */
export async function awaitListening(manager: JetStreamManager, hubId: string): Promise<void> {
  const { stream, subjectPrefix } = streamNames(hubId);
  for (let probe = 0; probe < PROBES.count; probe++) {
    try {
      await manager.jetstream().publish(`${subjectPrefix}probe`, "", { expect: { streamName: `not_${stream}` } });
    } catch (error) {
      if (error instanceof JetStreamApiError) return;
      const { cause } = error as Error;
      if (!(cause instanceof RequestError && cause.isNoResponders())) throw error;
    }
    await sleep(PROBES.pauseMs);
  }
  throw new Error(`the stream ${stream} does not listen on ${subjectPrefix}>`);
}

/** A client cannot see the server's `sync_interval`, so this never counts on it. */
export function durabilityOf({ storage, num_replicas: replicas }: StreamConfig): Durability {
  const onDisk = storage === StorageType.File;
  const servers = replicas > 1 ? `a majority of ${replicas} NATS servers` : "one NATS server";
  return {
    survives_restart: onDisk,
    survives_power_loss: false,
    failover: replicas >= CLUSTER_REPLICAS,
    summary: onDisk
      ? `Written to the files of ${servers} before each reply; synced by then only with sync_interval: always.`
      : `Held in the memory of ${servers}.`,
  };
}
