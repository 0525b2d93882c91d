import { MINUTE } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { drain, range, sendAll } from "../behaviour/steps.ts";
import { linkBecomes, startPair } from "../federation/mesh.ts";
import { startTestHub } from "../support/test-hub.ts";

async function scrape({ url }: { url: string }, token: string, query = "") {
  const response = await fetch(`${url}/metrics${query}`, { headers: { authorization: `Bearer ${token}` } });
  const text = await response.text();
  const samples = [...text.matchAll(/^agent_bus_(\w+)\{(.*)\} (\S+)$/gm)].map(([, name, labels = "", value]) => {
    const own = labels.split(",").filter((label) => !/^(hub|tenant)=/.test(label));
    return [[name, ...own.map((label) => label.split('"')[1])].join(" "), Number(value)];
  });
  return { status: response.status, text, values: Object.fromEntries(samples) as Record<string, number> };
}

test("the metrics follow messages, tasks, dead letters and links", async () => {
  const { berlin, paris } = await startPair();
  const token = await berlin.token("prometheus", { roles: ["metrics"] });
  const [ann, bob] = [await berlin.agent("ann"), await berlin.agent("bob")];
  await bob.subscribe({ topic: "news" });
  await sendAll(ann, { topic: "news" }, range(3));
  await drain(bob);
  const [first] = await sendAll(ann, { to: "bob" }, range(3));
  await bob.call("reject", { msg_group: first?.msg_group ?? "", reason: "no" });
  await expect(ann.send({ to: "bob@paris", payload: 1 })).rejects.toMatchObject({ code: "not_commons" });
  await linkBecomes(berlin, "paris", { state: "up" });
  berlin.clock.advance(MINUTE);
  expect((await scrape(berlin, token)).values).toMatchObject({
    "messages_total topic accepted": 3,
    "messages_total direct accepted": 3,
    "messages_total direct refused": 1,
    "deliveries_total topic": 3,
    acknowledged_total: 3,
    "errors_total not_commons": 1,
    "backlog_messages direct": 2,
    "backlog_age_seconds direct": 60,
    "backlog_age_seconds topic": 0,
    "dead_letters rejected": 1,
    "dead_letters_filed_total rejected": 1,
    "participants online": 2,
    "link_up paris": 1,
    "ready embedded": 1,
  });

  for (const kind of ["one", "two"]) await ann.call("dispatch", { objective: "build", kind });
  await ann.call("dispatch", { objective: "ask first", topic: "swarm.fleet.local.any.develop.pending" });
  const { task, lease = "" } = await bob.call("claim", {});
  await bob.call("complete", { task_id: task?.task_id ?? "", lease, output: 1 });
  await paris.stop();
  await ann.send({ to: "bob@paris", payload: 1, scope: "commons" });
  await linkBecomes(berlin, "paris", { state: "down" });
  await berlin.pass(61 * MINUTE);
  expect((await scrape(berlin, token)).values).toMatchObject({
    dispatches_total: 3,
    "tasks_ended_total done": 1,
    "tasks pending": 1,
    "tasks held": 1,
    tasks_overdue: 1,
    "link_up paris": 0,
    "link_backlog_messages paris": 1,
  });
});

test("a scrape needs the metrics role, and shows its own tenant alone", async () => {
  const { berlin } = await startPair();
  const token = await berlin.token("prometheus", { roles: ["metrics"], tenant: "acme" });
  const quiet = await scrape(berlin, token);
  await sendAll(berlin.owner, { to: "bob" }, range(5));
  await berlin.owner.call("dispatch", { objective: "build", tenant: "rival" });

  expect((await scrape(berlin, token)).text).toBe(quiet.text);
  expect(quiet.text).toContain('tenant="acme"');
  expect(quiet.text).not.toMatch(/default|paris/);
  expect((await scrape(berlin, token, "?tenant=default")).status).toBe(403);
  expect((await scrape(berlin, await berlin.token("ann"))).status).toBe(403);
  expect((await scrape(berlin, "")).status).toBe(401);
});

test("no name, topic or action that callers choose adds a series", async () => {
  const hub = await startTestHub();
  const token = await hub.token("prometheus", { roles: ["metrics"] });
  const before = Object.keys((await scrape(hub, token)).values);
  const bus = hub.client();
  await Promise.all(range(200).map((n) => bus.as(`from-${n}`).send({ [n % 2 ? "to" : "topic"]: `n${n}`, payload: n })));
  await hub.post({ action: "made-up" });
  expect(Object.keys((await scrape(hub, token)).values)).toEqual(before);
});
