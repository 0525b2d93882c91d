import { BusError } from "@agentbus/protocol";
import type { BrokerContext, OpenBrokerLog } from "../backend.ts";
import { BrokerHealth } from "../broker/health.ts";
import { BrokerRefused } from "../broker/start-checks.ts";
import { getOrCreate } from "../state-store.ts";
import { KafkaClient } from "./client.ts";
import { endpointOf } from "./endpoint.ts";
import { KafkaLog } from "./kafka-log.ts";
import { Layout } from "./layout.ts";
import { STATE_PREFIX } from "./partition.ts";
import { prepareTopics, ROLES, type Role, type TopicFacts, topicOf } from "./topics.ts";

const WIDTHS_KEY = `${STATE_PREFIX}partitions`;

export const openLog: OpenBrokerLog = async (context) => {
  const { settings, state, hubId, warn } = context;
  const { partitions, sasl } = settings.kafka;
  const endpoint = { ...endpointOf(settings.kafka, hubId), fence: context.fence };
  const broker = `Kafka at ${endpoint.address}`;
  const health = new BrokerHealth({ broker, secrets: sasl && [sasl.password], warn });
  const client = new KafkaClient(endpoint);

  const [stored] = await state.get([WIDTHS_KEY]);
  let widths: Record<Role, number> | undefined = stored && JSON.parse(stored);

  async function connect(checking: BrokerContext): Promise<TopicFacts> {
    await client.connect();
    const facts = await prepareTopics(
      client,
      checking,
      broker,
      widths ?? { direct: partitions, topic: partitions, dlq: 1 },
    );
    const narrowed = ROLES.find((role) => widths && facts.partitions[role] < widths[role]);
    if (!narrowed) return facts;
    throw new BrokerRefused(
      `${broker} has ${facts.partitions[narrowed]} partitions in ${topicOf(hubId, narrowed)}, and this hub's ` +
        `mailboxes live in ${widths?.[narrowed]}: add the others`,
    );
  }

  try {
    const facts = await health.attempt(() => connect(context));
    widths = JSON.parse(await getOrCreate(state, WIDTHS_KEY, () => JSON.stringify(facts.partitions)));
    const layout = new Layout(context, widths as Record<Role, number>);
    // The operator has heard of the accepted risks once.
    const reconnect = (): Promise<TopicFacts> => connect({ ...context, warn: () => {} });
    const log = new KafkaLog({ context, endpoint, client, health, layout, facts, reconnect });
    await log.start();
    return log;
  } catch (error) {
    client.disconnect();
    throw error instanceof BrokerRefused || error instanceof BusError ? error : health.unavailable(error);
  }
};
