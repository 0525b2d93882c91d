import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { PermanentFailure } from "@agentbus/client";
import { expect, onTestFinished, test } from "vitest";
import { eventually } from "../behaviour/steps.ts";
import { claim, current, dispatch } from "../behaviour/tasks-steps.ts";
import { hubAndCommand, startNode } from "../cli/agentbus.ts";
import { overHttp } from "../support/mcp-clients.ts";
import { startTestHub } from "../support/test-hub.ts";

const working = (script: string, ...flags: string[]) => [
  "work",
  "--as",
  "w",
  ">",
  ...flags,
  "--",
  process.execPath,
  "-e",
  script,
];

test("the SDK's worker renews its lease, makes way for a critical task, and fails what cannot be stored", async () => {
  const hub = await startTestHub({ realTime: true });
  const [planner, ann, stop] = [await hub.agent("planner"), await hub.agent("ann"), new AbortController()];
  const worker = ann.work(
    async ({ instruction, attempts }, { signal }) => {
      if (instruction === "hopeless") throw new PermanentFailure("never");
      if (instruction !== "long" || attempts) return instruction === "huge" ? "x".repeat(600_000) : "ok";
      await once(signal, "abort");
      throw signal.reason;
    },
    { signal: stop.signal },
  );
  const long = await dispatch(planner, "long");
  await eventually(async () => {
    const { updated, lease_expires = "" } = await current(planner, long);
    expect(Date.parse(lease_expires) - Date.parse(updated)).toBeGreaterThan(60_000);
  });
  const others = [
    await dispatch(planner, "hopeless", { priority: "critical" }),
    await dispatch(planner, "huge", { max_attempts: 1 }),
  ];
  expect(await Promise.all([long, ...others].map(({ task_id }) => planner.outcome(task_id)))).toMatchObject([
    { attempt: 1, attempts: [{ outcome: "preempted" }, { outcome: "done" }] },
    { state: "failed", attempt: 1, error: "never" },
    { state: "failed", error: expect.stringContaining("the result was refused") },
  ]);
  stop.abort();
  await worker;
});

test("a model dispatches, claims and finishes a task over MCP", async () => {
  const hub = await startTestHub();
  const model = await overHttp("current", hub.url, await hub.token("model"));
  const { task } = await model.act("dispatch", { objective: "add", context: { numbers: [1, 2] } });
  const { lease, task: claimed } = await model.act("claim");
  expect(claimed.context).toEqual({ numbers: [1, 2] });
  await model.act("complete", { task_id: task.task_id, lease, output: { sum: 3 } });
  expect(await model.text("bus_check")).toContain('"sum":3');
});

test("work gives a program the task on standard input, streams its log, and dispatch --wait prints its output", async () => {
  const { hub, start, agentbus } = await hubAndCommand();
  const feed = await hub.client().listen({ topic: "swarm.logs.>" });
  start(working('console.error("reading"); process.stdin.pipe(process.stdout)', "--input", "text"));
  const objective = "$(echo no) `echo no` 'a' \"b\"";
  expect(await agentbus(["dispatch", "--wait", objective])).toMatchObject({ code: 0, stdout: `${objective}\n` });
  const line = { topic: "swarm.logs.cluster.w.develop.info", payload: { line: "reading" } };
  expect((await feed[Symbol.asyncIterator]().next()).value.message).toMatchObject(line);
});

test("a program's exit code fails its task, and one that cannot start spends no attempt", async () => {
  const { hub, start, agentbus } = await hubAndCommand();
  const task = await dispatch(hub.owner, "x", { max_attempts: 1 });
  expect(await agentbus("work > -- ./no-such-program")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("cannot run"),
  });
  expect(await current(hub.owner, task)).toMatchObject({ state: "pending", attempt: 0 });
  start(working('console.error("broken"); process.exit(3)'));
  const failure = { code: 1, stderr: expect.stringContaining("exited with 3: broken") };
  expect(await agentbus("dispatch --wait --attempts 1 y")).toMatchObject(failure);
});

test("a cancel stops the program, and Ctrl-C gives the task back", async () => {
  const { hub, start, agentbus } = await hubAndCommand();
  const feed = (await hub.client().listen({ topic: "swarm.logs.>" }))[Symbol.asyncIterator]();
  const worker = start(working("console.error(String(process.pid)); setTimeout(() => {}, 60_000)"));
  const [first, second] = [await dispatch(hub.owner, "1"), await dispatch(hub.owner, "2")];
  const pid = Number((await feed.next()).value.message.payload.line);
  expect((await agentbus(`task cancel ${first.task_id}`)).stdout).toContain("is cancelled");
  await feed.next();
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
  worker.child.kill("SIGINT");
  expect((await worker.ended).code).toBe(0);
  expect(await current(hub.owner, second)).toMatchObject({ state: "pending", attempt: 0 });
});

test("a cancel frees the worker although a daemon holds the program's output", async () => {
  const { hub, start } = await hubAndCommand();
  const feed = (await hub.client().listen({ topic: "swarm.logs.>" }))[Symbol.asyncIterator]();
  start(
    working(`if (!fs.readFileSync(0, "utf8").includes("daemon")) process.exit();
      const idle = ["-e", "setTimeout(() => {}, 120_000)"];
      console.error(String(child_process.spawn(process.execPath, idle, { detached: true, stdio: "inherit" }).pid));`),
  );
  const [{ task_id }, next] = [await dispatch(hub.owner, "daemon"), await dispatch(hub.owner, "next")];
  const pid = Number((await feed.next()).value.message.payload.line);
  onTestFinished(() => void process.kill(pid));
  await hub.owner.call("cancel_task", { task_id });
  expect((await hub.owner.outcome(next.task_id)).state).toBe("done");
});

test("approve lists and frees held tasks, and task show draws the ticket", async () => {
  const { hub, agentbus } = await hubAndCommand();
  const root = await dispatch(hub.owner, "release", { ticket_id: "r-4" });
  const held = await dispatch(hub.owner, "deploy", {
    parent: root.task_id,
    topic: "swarm.ops.local.shell.run.pending",
  });
  await dispatch(hub.owner, "announce", { parent: root.task_id });
  expect((await agentbus("approve")).stdout).toContain(held.task_id);
  await agentbus(`approve ${held.task_id}`);
  await hub.owner.call("complete", { ...(await claim(hub.owner, { topic: "swarm.ops.>" })).held, output: "live" });
  const lines = (await agentbus("task show r-4")).stdout.trimEnd().split("\n").slice(1);
  const expected = [/^\w+ +pending .* release/, /^├─ \w+ +done .* deploy +live$/, /^└─ \w+ +pending .* announce/];
  expect(lines).toEqual(expected.map((line) => expect.stringMatching(line)));
});

test("the example in the docs runs, and prints what the docs say", async () => {
  const page = readFileSync(new URL("../../docs/tasks.md", import.meta.url), "utf8");
  const [, code = "", printed] = /```js\n(.*?)```.*?```text\n(.*?)```/s.exec(page) ?? [];
  const hub = await startTestHub({ realTime: true });
  const sdk = JSON.stringify(fileURLToPath(new URL("../../entry/sdk.js", import.meta.url)));
  writeFileSync(`${hub.home}/example.mjs`, code.replace('"agentbus"', sdk));
  const { ended } = startNode([`${hub.home}/example.mjs`], { env: { AGENT_BUS_HOME: hub.home } });
  expect(await ended).toEqual({ code: 0, stdout: printed, stderr: "" });
});
