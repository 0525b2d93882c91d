import { createLogger, type EngineOptions, migrateHome, moveHomeState } from "@agentbus/hub";
import { SECOND, systemClock } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CommandError } from "../frame/exit.ts";
import { CONFIG_FLAGS, JSON_FLAG } from "../frame/flags.ts";
import { configFor } from "../frame/hub-config.ts";
import { note, show } from "../frame/output.ts";
import { counted } from "../frame/table.ts";

/** What one move did, for programs and for people. */
interface Moved {
  readonly result: object;
  readonly text: string;
}

async function moveMessages(options: EngineOptions, to: string, quiet: boolean): Promise<Moved> {
  let toldAt = Number.NEGATIVE_INFINITY;
  const result = await migrateHome(options, to, ({ moved, unread }) => {
    if (quiet || performance.now() - toldAt < SECOND) return;
    toldAt = performance.now();
    note(`Copied ${moved} of ${counted(unread, "unread message")}.`);
  });
  if (result.from === result.to) return { result, text: `The home is on ${result.to} already.` };
  const lost = result.lost > 0 ? ` ${result.from} had already lost ${result.lost}.` : "";
  const text =
    `Moved ${counted(result.moved, "unread message")} from ${result.from} to ${result.to}.${lost}\n` +
    `Start the hub with AGENT_BUS_LOG_BACKEND=${result.to}.`;
  return { result, text };
}

async function moveState(options: EngineOptions, to: string): Promise<Moved> {
  const state = await moveHomeState(options, to);
  const done =
    state.rows === undefined
      ? `The state is in ${state.to} already.`
      : `Moved ${counted(state.rows, "row")} of state to ${state.to}.`;
  const next =
    state.to === "redis"
      ? `Start each replica with AGENT_BUS_STATE_URL, AGENT_BUS_HUB_ID=${state.hub_id} and this home's hub.key.`
      : "Start the hub without AGENT_BUS_STATE_URL.";
  return { result: { state }, text: `${done}\n${next}` };
}

export const run = command({
  about: "The settings must hold the addresses of both ends. If it is interrupted nothing is lost: run it again.",
  flags: {
    to: { value: "BACKEND", help: "embedded, rabbitmq, kafka, nats or redis" },
    state: { value: "STORE", help: "Move the state store: to redis, for replicas, or back to sqlite" },
    "hub-id": { value: "ID", help: "The hub's id, if it is started with this flag" },
    ...JSON_FLAG,
    ...CONFIG_FLAGS,
  },
  examples: [
    "AGENT_BUS_NATS_URL=nats://127.0.0.1:4222 agentbus migrate --to nats",
    "AGENT_BUS_STATE_URL=redis://127.0.0.1:6379 agentbus migrate --state redis",
  ],
  async run({ to, state, json, ...settings }) {
    if (to === undefined && state === undefined) {
      throw new CommandError("--to is missing: write agentbus migrate --to BACKEND, or --state STORE", "usage");
    }
    const options = { config: configFor(settings), clock: systemClock, logger: createLogger("warn") };
    // The embedded log needs the state beside it, so state leaves the home last and returns first.
    const stateLeaves = state?.toLowerCase() === "redis";
    const moves: Moved[] = [];
    if (state !== undefined && !stateLeaves) moves.push(await moveState(options, state));
    if (to !== undefined) moves.push(await moveMessages(options, to, Boolean(json)));
    if (state !== undefined && stateLeaves) moves.push(await moveState(options, state));
    const result = Object.assign({ ok: true }, ...moves.map((move) => move.result));
    await show({ json }, result, () => moves.map(({ text }) => text).join("\n"));
  },
});
