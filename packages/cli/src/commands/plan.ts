import { formatSize, KIB, quote } from "@agentbus/protocol";
import { FIGURES } from "../capacity/figures.ts";
import { grouped, LOAD_FLAGS } from "../capacity/flags.ts";
import { measuredOn, plan } from "../capacity/model.ts";
import { command } from "../frame/command.ts";
import { CommandError } from "../frame/exit.ts";
import { JSON_FLAG, wholeNumber } from "../frame/flags.ts";
import { show } from "../frame/output.ts";
import { details } from "../frame/table.ts";

const BACKENDS = Object.keys(FIGURES).join(", ");

const SEVERAL_HUBS =
  "This takes each agent's traffic to stay at its own hub. A message that crosses a link counts at both ends.";

export const run = command({
  about: "An estimate from measurements on one machine, with each hub half busy. Check yours with agentbus bench.",
  flags: {
    participants: { value: "N", type: wholeNumber, help: "Agents connected at once" },
    rate: { value: "R", type: wholeNumber, help: "Messages sent per second, around the clock" },
    ...LOAD_FLAGS,
    backend: { value: "BACKEND", help: `${BACKENDS} (default: embedded)` },
    ...JSON_FLAG,
  },
  examples: ["agentbus plan --participants 10000 --rate 2000 --recipients 5 --backend kafka"],
  async run(flags) {
    const { participants, rate, recipients = 1, payload: payloadBytes = KIB } = flags;
    if (participants === undefined || rate === undefined) {
      const missing = participants === undefined ? "--participants" : "--rate";
      throw new CommandError(`${missing} is missing: write agentbus plan --participants N --rate R`, "usage");
    }
    if (recipients > participants) {
      throw new CommandError(
        `--recipients is ${recipients}, more than the ${participants} participants: lower it`,
        "usage",
      );
    }
    const backend = flags.backend?.toLowerCase() ?? "embedded";
    const measured = measuredOn(backend);
    if (!measured)
      throw new CommandError(`there are no figures for ${quote(backend)}: choose from ${BACKENDS}`, "usage");
    const result = plan(backend, measured, { participants, rate, recipients, payloadBytes });
    const basis = `${measured.machine}, ${measured.date}`;
    await show(flags, { ok: true, backend, ...result, measured_on: basis }, () => {
      const { hubs, replicas_per_hub: replicas, broker_bytes, tenant_bytes_per_day: dailyLimit } = result;
      const text = details({
        Hubs: hubs === 1 ? 1 : `${grouped(hubs)}, set by the ${result.limited_by}`,
        Replicas:
          replicas > 1 ? `${replicas} of each, for failover; they add no throughput` : "1; failover needs a broker",
        "Load on each": `${Math.ceil(result.load_per_hub * 100)}% of ${grouped(result.capacity_per_hub)} messages/s`,
        "Memory of each": formatSize(result.memory_bytes_per_hub),
        [broker_bytes ? "State store of each" : "Disk of each"]:
          `${formatSize(result.home_bytes_per_hub)}, for a day's messages`,
        "Broker storage": broker_bytes && `${formatSize(broker_bytes)} in all, times the broker's replication`,
        "Kafka partitions":
          result.kafka_partitions && `${result.kafka_partitions}, as kafka.partitions before the first start`,
        Raise: dailyLimit && `limits.tenant_bytes_per_day to ${formatSize(dailyLimit)}, if it is all one tenant's`,
        "Measured on": basis,
      });
      return hubs === 1 ? text : `${text}\n\n${SEVERAL_HUBS}`;
    });
  },
});
