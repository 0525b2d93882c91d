import { existsSync } from "node:fs";
import { join } from "node:path";
import { MIB } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { direct, openFixture } from "../../packages/storage/test/conformance/fixture.ts";
import { afterKill, logFiles } from "../../packages/storage/test/home-files.ts";
import { drain, eventually, payloads, range, reached, refusal, sendAll } from "../behaviour/steps.ts";
import { type RunningHub, runHub } from "./hub-steps.ts";
import { startLoad } from "./index.ts";
import { describeWithMounts, describeWithTracer, smallDisk, trace } from "./machine.ts";

const NO_RESERVE = { limits: { disk_reserve_bytes: 0 } };
const unavailable = refusal("unavailable", "disk");
const becomesReady = (hub: RunningHub) => eventually(async () => expect(await hub.readiness()).toBe(200));

/** Under load, from `fail` until the function that it returns is run: no send is accepted, and reading goes on. */
async function outlast(hub: RunningHub, fail: () => Promise<() => unknown>) {
  const bob = hub.client({ agent: "bob" });
  await sendAll(hub.client(), { to: "bob" }, range(4));
  const load = await startLoad({ sites: [hub] });
  await load.more("accepted", 200);
  const heal = await fail();
  await load.more("unknown", 100);

  const large = { to: "carol", payload: "x".repeat(100_000) };
  await expect(hub.client().send(large)).rejects.toMatchObject(unavailable);
  const { cursor } = await bob.receive({ limit: 2 });
  expect(payloads(await bob.receive({ since: cursor }))).toEqual([2, 3]);

  await heal();
  await load.more("accepted", 200);
  await becomesReady(hub);
  // What it accepted must be on the disk, and not just in its memory.
  await hub.restart();
  await load.verify();
}

describeWithTracer("under a system-call tracer", () => {
  test("a send is written to the log, then synced, and only then answered or handed out", async () => {
    const hub = await runHub();
    const [alice, bob] = [hub.client({ transport: "http" }), hub.client({ agent: "bob" })];
    const calls = "trace=pwrite64,write,writev,fsync,fdatasync";
    // A slow sync, so that a reply that did not wait for it would show.
    const tracer = await trace(hub.pid, ["-y", "-s", "9000", "-e", calls, "-e", "inject=fdatasync:delay_enter=200ms"]);
    const waiting = bob.receive({ wait_ms: 30_000 });
    await reached(bob);
    const { msg_group } = await alice.send({ to: "bob", payload: "precious" });
    await waiting;
    const lines = await tracer.stop();

    const onSocket = (line: string) => line.includes("<socket:") && line.includes(msg_group);
    const firstOut = lines.findIndex(onSocket);
    const before = lines.slice(0, firstOut);
    const lastWrite = before.findLastIndex((line) => /pwrite64\(\d+<.*\/log\/[\w-]+>/.test(line));
    expect(lines.filter(onSocket)).toHaveLength(2);
    expect(before.join("\n")).toMatch(/pwrite64\(\d+<[^>]*\/log\/[\w-]+>.*precious/);
    // strace splits a call over two lines when another thread makes one meanwhile.
    expect(before.slice(lastWrite).join("\n")).toMatch(
      /sync\(\d+<[^>]*\/log\/[\w-]+>(\)| <unfinished.*sync resumed>\)) += 0/s,
    );
  });

  test.each([
    ["is read-only", "pwrite64", "EROFS"],
    ["fails to sync", "fsync,fdatasync", "EIO"],
  ])("while the disk %s there is no false ok, reads go on, and it recovers by itself", async (_, calls, error) => {
    const hub = await runHub();
    await outlast(hub, async () => {
      const tracer = await trace(hub.pid, ["-e", `trace=${calls}`, "-e", `inject=${calls}:error=${error}`]);
      return tracer.stop;
    });
  });
});

describeWithTracer("when calls on one of the store's files fail", () => {
  const embedded = { settings: () => ({}) };
  const bob = direct("bob");
  const failing = (file: string, calls: string, fault = "error=EIO") =>
    trace(process.pid, ["-P", file, "-e", `trace=${calls}`, "-e", `inject=${calls}:${fault}`]);

  // After the first SQLite refuses to write, and after the second it has rolled back.
  test.each(["EIO", "ETIMEDOUT"])("a read of the database that meets %s costs no commit", async (error) => {
    const fixture = await openFixture(embedded);
    await fixture.storage.state.write([{ key: "not in memory", value: "x".repeat(100_000) }]);
    await fixture.reopen();
    await fixture.storage.commit({ records: [fixture.record([bob], 1)], stateWrites: [{ key: "a", value: "kept" }] });
    const tracer = await failing(join(fixture.home, "hub.db"), "pread64", `error=${error}`);
    const failure = await fixture.storage.state.get(["not in memory"]).catch((error) => error);
    await fixture.storage.state.get(["a"]).catch(() => {});
    await tracer.stop();

    expect(await fixture.storage.state.get(["a"])).toEqual(["kept"]);
    await fixture.append([bob], 2);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual([1, 2]);
    expect(failure).toMatchObject(unavailable);
  });

  test("mail in a log file that is out of reach is not taken for damaged", async () => {
    const fixture = await openFixture(embedded);
    await fixture.append([bob], 1);
    await fixture.reopen();
    const tracer = await failing(logFiles(fixture.home)[0] ?? "", "%file");
    await expect(fixture.values(bob)).rejects.toMatchObject(unavailable);
    await tracer.stop();
    expect(await fixture.values(bob)).toEqual([1]);
  });

  test("with no room to save, a trim still removes a file of spent records, and no other", async () => {
    const fixture = await openFixture(embedded);
    const fillsFile = "x".repeat(32 * MIB);
    await fixture.append([direct("ann")], fillsFile);
    await fixture.append([bob], fillsFile);
    await fixture.ack(bob, 1);
    await fixture.reopen();
    const files = logFiles(fixture.home);
    const tracer = await failing(join(fixture.home, "hub.db-wal"), "pwrite64", "error=ENOSPC");
    await fixture.log.trim(fixture.clock.now());
    expect(files.map(existsSync)).toEqual([true, true, true]);
    await expect(fixture.log.trim(fixture.clock.now() + 1)).rejects.toMatchObject(unavailable);
    await tracer.stop();
    expect(files.map(existsSync)).toEqual([true, false, true]);
    await afterKill(fixture);
    expect(await fixture.values(bob)).toEqual([]);
    expect(await fixture.journal()).toHaveLength(1);
  });

  test.each(["1", "2", "3", "4"])("a trim whose sync number %s fails loses no later commit", async (when) => {
    const fixture = await openFixture(embedded);
    await fixture.append([], "x".repeat(MIB));
    await fixture.reopen();
    const tracer = await failing(join(fixture.home, "hub.db-wal"), "fsync,fdatasync", `error=EIO:when=${when}`);
    await fixture.log.trim(fixture.clock.now() + 1).catch(() => {});
    await tracer.stop();
    await fixture.append([bob], "later");
    await afterKill(fixture);
    expect(await fixture.values(bob)).toEqual(["later"]);
  });
});

describeWithMounts("on a small disk", () => {
  test("while it is full there is no false ok, reads go on, and it recovers by itself", async () => {
    const disk = await smallDisk(64);
    const hub = await runHub({ ...disk.hub, config: NO_RESERVE });
    await outlast(hub, async () => {
      disk.fill();
      return disk.free;
    });
  });

  test("once there is room again the hub is ready, without a call to show it", async () => {
    const disk = await smallDisk(16);
    const hub = await runHub({ ...disk.hub, config: NO_RESERVE });
    disk.fill();
    await expect(hub.client().send({ to: "bob", payload: "x".repeat(100_000) })).rejects.toMatchObject(unavailable);
    expect(await hub.readiness()).toBe(503);
    disk.free();
    await becomesReady(hub);
  });

  test("below the reserve sends are refused, while reading and acknowledging go on", async () => {
    const disk = await smallDisk(16);
    const hub = await runHub({ ...disk.hub, config: { limits: { disk_reserve_bytes: "4 MiB" } } });
    const [alice, bob] = [hub.client(), hub.client({ agent: "bob", retryMs: 10_000 })];
    await sendAll(alice, { to: "bob" }, range(3));
    disk.fill(2 * MIB);
    await eventually(async () => expect(await hub.readiness()).toBe(503));

    await expect(alice.send({ to: "bob", payload: "refused" })).rejects.toMatchObject(
      refusal("unavailable", "reserve"),
    );
    await bob.ack({ cursor: (await bob.receive({ limit: 2 })).cursor });
    await hub.restart();
    disk.free();
    await hub.client().send({ to: "bob", payload: "accepted" });
    expect(await drain(bob)).toEqual([2, "accepted"]);
  });

  test.each(["SIGKILL", "SIGTERM"] as const)(
    "after %s a hub starts on a full disk, and serves its mail",
    async (signal) => {
      const disk = await smallDisk(16);
      const hub = await runHub({ ...disk.hub, config: NO_RESERVE });
      await sendAll(hub.client(), { to: "bob" }, range(3));
      await hub.kill(signal);
      disk.fill();
      await hub.restart();

      const [alice, bob] = [hub.client(), hub.client({ agent: "bob" })];
      expect(payloads(await bob.receive())).toEqual(range(3));
      await expect(alice.send({ to: "bob", payload: "x".repeat(100_000) })).rejects.toMatchObject(unavailable);
      disk.free();
      await alice.send({ to: "bob", payload: 3 });
      expect(await drain(bob)).toEqual(range(4));
    },
  );
});
