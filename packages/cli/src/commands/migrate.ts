import { createLogger, migrateHome } from "@agentbus/hub";
import { SECOND, systemClock } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CommandError } from "../frame/exit.ts";
import { CONFIG_FLAGS, JSON_FLAG } from "../frame/flags.ts";
import { configFor } from "../frame/hub-config.ts";
import { note, show } from "../frame/output.ts";
import { counted } from "../frame/table.ts";

export const run = command({
  about: "The settings must hold the addresses of both backends. If it is interrupted nothing is lost: run it again.",
  flags: {
    to: { value: "BACKEND", help: "embedded, rabbitmq, kafka, nats or redis" },
    "hub-id": { value: "ID", help: "The hub's id, if it is started with this flag" },
    ...JSON_FLAG,
    ...CONFIG_FLAGS,
  },
  examples: ["AGENT_BUS_NATS_URL=nats://127.0.0.1:4222 agentbus migrate --to nats"],
  async run({ to, json, ...settings }) {
    if (to === undefined) throw new CommandError("--to is missing: write agentbus migrate --to BACKEND", "usage");
    const options = { config: configFor(settings), clock: systemClock, logger: createLogger("warn") };
    let toldAt = Number.NEGATIVE_INFINITY;
    const result = await migrateHome(options, to, ({ moved, unread }) => {
      if (json || performance.now() - toldAt < SECOND) return;
      toldAt = performance.now();
      note(`Copied ${moved} of ${counted(unread, "unread message")}.`);
    });
    await show({ json }, { ok: true, ...result }, () => {
      if (result.from === result.to) return `The home is on ${result.to} already.`;
      const lost = result.lost > 0 ? ` ${result.from} had already lost ${result.lost}.` : "";
      return (
        `Moved ${counted(result.moved, "unread message")} from ${result.from} to ${result.to}.${lost}\n` +
        `Start the hub with AGENT_BUS_LOG_BACKEND=${result.to}.`
      );
    });
  },
});
