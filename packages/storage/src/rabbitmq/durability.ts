import type { Durability } from "@agentbus/protocol";

export function durabilityOf(facts: {
  allQuorum: boolean;
  clusterSize?: number;
  policiesChecked: boolean;
}): Durability {
  const { allQuorum, clusterSize, policiesChecked } = facts;
  const sentences = [
    allQuorum
      ? "RabbitMQ quorum queues sync each message before it is confirmed."
      : "RabbitMQ classic queues confirm a message before it is synced, and keep it on one node.",
    clusterSize === undefined ? "The size of the cluster is unknown." : `Nodes in the cluster: ${clusterSize}.`,
    ...(policiesChecked ? [] : ["Policies are not checked without rabbitmq.management_url."]),
  ];
  const failover = allQuorum && (clusterSize ?? 0) >= 3;
  return { survives_restart: true, survives_power_loss: allQuorum, failover, summary: sentences.join(" ") };
}
