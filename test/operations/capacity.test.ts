import { KIB, MINUTE, newTrial, TRIAL_TENANT, trialPrefix } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { FIGURES } from "../../packages/cli/src/capacity/figures.ts";
import { capacity, FITTED_AT, type Measured, plan } from "../../packages/cli/src/capacity/model.ts";
import { eventually } from "../behaviour/steps.ts";
import { commandOn, hubAndCommand } from "../cli/agentbus.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub, type TestHub } from "../support/test-hub.ts";

/** Whatever the hub holds that names a trial. */
async function leftovers(hub: TestHub) {
  const { state, log } = (hub.engine.running as NonNullable<typeof hub.engine.running>).context.storage;
  const rows = (await state.scan("", { limit: 100_000 })).flat();
  return [...rows, ...[...log.mailboxes()].map(({ key }) => key)].filter((text) => text.includes("trial-"));
}

const journalOf = async (hub: TestHub, tenant: string) => (await hub.owner.call("history", { tenant })).messages;

test("bench reports what the hub counted, beside the model's figure, and leaves nothing", async () => {
  const { hub, agentbus } = await hubAndCommand();
  const { stdout } = await agentbus(`bench ${hub.url} --duration 300ms --senders 4 --recipients 3 --json`);
  const result = JSON.parse(stdout);
  const { counters } = await hub.owner.call("stats", { tenant: TRIAL_TENANT });
  expect(result.messages).toBeGreaterThan(0);
  expect(counters).toMatchObject({ accepted: result.messages, acknowledged: 3 * result.messages });
  expect(result.delivery_ms.p99).toBeGreaterThanOrEqual(result.delivery_ms.p50);
  expect(result.expected_messages_per_second).toBeGreaterThan(0);
  expect(await leftovers(hub)).toEqual([]);
  expect(await journalOf(hub, TRIAL_TENANT)).toEqual([]);
  expect((await hub.owner.call("stats", {})).counters.accepted).toBe(0);
});

test("bench keeps to a rate, shows progress, and when interrupted cleans up and spares the tenant's own mail", async () => {
  const { hub, start } = await hubAndCommand();
  await hub.owner.send({ to: "bob", payload: "real" });
  const token = await hub.token("olga", { roles: ["operator"] });
  const began = performance.now();
  const bench = start(`bench ${hub.url} --token ${token} --duration 10m --rate 20 --senders 4`);
  await bench.said("stderr", "1 s of 600");
  bench.child.kill("SIGINT");
  expect(await bench.ended).toMatchObject({ code: 0, stdout: expect.stringMatching(/Removed: +5 agents.*P99/s) });
  const { counters, unread } = await hub.owner.call("stats", {});
  expect(counters.accepted).toBeLessThan(2 + (20 * (performance.now() - began)) / 1000);
  expect(unread).toBe(1);
  expect(await leftovers(hub)).toEqual([]);
});

test("bench cleans up after a refusal, and does not start with a token that could not", async () => {
  const { hub, agentbus } = await hubAndCommand();
  expect(await agentbus("bench --senders 2 --payload 1MiB")).toMatchObject({ code: 2 });
  expect(await agentbus(`bench --token ${await hub.token("ann")}`)).toMatchObject({ code: 4 });
  expect(await leftovers(hub)).toEqual([]);
});

test("ending a trial also removes one that was killed, but not one that is under way", async () => {
  const hub = await startTestHub();
  const [killed, live] = [newTrial(), newTrial()].map((trial) => `${trialPrefix("owner", trial)}reader`);
  await hub.owner.as(killed as string).send({ to: killed, payload: 1 });
  await hub.owner.as("bob").register();
  hub.clock.advance(5 * MINUTE);
  await hub.owner.as(live as string).register();
  expect(await hub.owner.call("end_trial", { id: newTrial() })).toMatchObject({ agents: 1, journal_cleared: false });
  expect((await hub.owner.roster()).roster.map(({ agent_id }) => agent_id)).toEqual(["owner", live, "bob"]);
});

test("a trial's agent stays removed when its last wait ends afterwards", async () => {
  const hub = await startTestHub();
  const id = newTrial();
  const waiting = hub.owner.as(`${trialPrefix("owner", id)}reader`).receive({ wait_ms: MINUTE });
  await eventually(async () => expect((await hub.owner.roster()).total).toBe(2));
  await hub.owner.call("end_trial", { id });
  await hub.pass(MINUTE);
  await waiting;
  await hub.restart();
  expect(await leftovers(hub)).toEqual([]);
});

test("bench does not publish where a real subscriber would get its messages", async () => {
  const { hub, agentbus } = await hubAndCommand();
  await hub.owner.as("archivist").subscribe({ topic: ">" });
  const refused = await agentbus("bench --tenant default --recipients 2 --duration 100ms");
  expect(refused).toMatchObject({ code: 6, stderr: expect.stringContaining('subscriber of ">"') });
  expect((await hub.owner.call("stats", {})).unread).toBe(0);
});

test("ending a trial spares other tenants, even an agent of the same name", async () => {
  const hub = await startTestHub();
  const id = newTrial();
  const name = `${trialPrefix("owner", id)}reader`;
  const sent = { to: name, payload: 1, idempotency_key: `${id}-1` };
  const tenants = ["default", `${TRIAL_TENANT}2`, TRIAL_TENANT];
  for (const tenant of tenants) await hub.owner.as(name).call("send", { ...sent, tenant });
  expect(await hub.owner.call("end_trial", { id, tenant: TRIAL_TENANT })).toMatchObject({ agents: 1 });
  for (const tenant of tenants.slice(0, 2)) {
    expect(await hub.owner.as(name).call("send", { ...sent, tenant })).toMatchObject({ duplicate: true });
    expect((await hub.owner.call("stats", { tenant })).unread).toBe(1);
    expect(await journalOf(hub, tenant)).toHaveLength(1);
  }
});

const measured: Measured = {
  ...(FIGURES.embedded as Measured),
  ...{ pipelined: 50_000, crowd: 20_000, single: 4000, fanOut: 2000, large: 1500 },
};

test("the model gives back the rates that it was fitted to", () => {
  const usual = { recipients: 1, payloadBytes: KIB };
  const pipelined = { ...usual, inFlight: Number.POSITIVE_INFINITY };
  expect(capacity(measured, pipelined)).toBeCloseTo(measured.pipelined);
  expect(capacity(measured, usual)).toBeCloseTo(measured.crowd);
  expect(capacity(measured, { ...usual, senders: 1 })).toBeCloseTo(measured.single);
  expect(capacity(measured, { ...pipelined, recipients: FITTED_AT.recipients })).toBeCloseTo(measured.fanOut);
  expect(capacity(measured, { ...pipelined, payloadBytes: FITTED_AT.payloadBytes })).toBeCloseTo(measured.large);
});

test("a plan adds hubs for the rate or for the participants, and says which limit to raise", () => {
  const small = { participants: 100, rate: 100, recipients: 1, payloadBytes: KIB };
  expect(plan("embedded", measured, small)).toMatchObject({ hubs: 1, tenant_bytes_per_day: undefined });
  const busy = plan("kafka", measured, { ...small, rate: 35_000 });
  expect(busy).toMatchObject({ hubs: 4, limited_by: "rate", replicas_per_hub: 2, kafka_partitions: 4 });
  expect(busy.tenant_bytes_per_day).toBeGreaterThan((35_000 / 4) * 86_400 * KIB);
  expect(plan("rabbitmq", measured, { ...small, participants: 10_000 })).toMatchObject({
    hubs: 4,
    limited_by: "participants",
  });
});

test("plan prints its estimate, and names what is missing", async () => {
  const { agentbus } = commandOn(tempFolder());
  expect((await agentbus("plan --participants 1000 --rate 100 --recipients 5")).stdout).toMatch(
    /^Hubs: +1\n.*Disk of each: +[\d.]+ GiB/s,
  );
  expect(await agentbus("plan --participants 5")).toMatchObject({ code: 2, stderr: expect.stringContaining("--rate") });
});
