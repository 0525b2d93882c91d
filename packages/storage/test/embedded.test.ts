import fs, { readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { HOUR, MIB } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished, test, vi } from "vitest";
import { usedBy } from "../../../test/support/folder-size.ts";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import { HomeInUse, lockHome, openStorage, unpackBackup } from "../src/index.ts";
import { direct, openFixture, type Subject } from "./conformance/fixture.ts";
import { conformanceSuite } from "./conformance/index.ts";
import { afterKill, logFiles } from "./home-files.ts";

function edit(home: string, statement: string, ...values: unknown[]) {
  const sql = new Sqlite(join(home, "hub.db"));
  sql.prepare(statement).run(...values);
  sql.close();
}

const subject: Subject = {
  settings: () => ({}),
  async writeGarbage(fixture, target, garbage) {
    const storage = await openStorage(fixture);
    await storage.commit({ records: [fixture.record([target], "to be damaged")] });
    await storage.close();
    edit(fixture.home, "UPDATE segments SET records = ? WHERE id = (SELECT max(id) FROM segments)", garbage);
  },
};

conformanceSuite(subject);

test("after a kill, records, acks and state come back from the log, across its files", async () => {
  const fixture = await openFixture(subject);
  const large = "x".repeat(MIB);
  for (let index = 0; index < 36; index++) await fixture.append([direct("bob")], [index, large]);
  await fixture.storage.commit({ stateWrites: [{ key: "odd \ud800 key", value: "kept" }] });
  await fixture.ack(direct("bob"), 30);
  expect(logFiles(fixture.home)).toHaveLength(2);
  await afterKill(fixture);
  expect(await fixture.values(direct("bob"))).toEqual([30, 31, 32, 33, 34, 35].map((index) => [index, large]));
  expect(await fixture.storage.state.get(["odd \ud800 key"])).toEqual(["kept"]);
});

test.each([
  ["cut short", (file: string, at: number) => truncateSync(file, at)],
  ["written in part", (file: string, at: number) => writeFileSync(file, readFileSync(file).fill(0, at, at + 4))],
])("a last commit that was %s is dropped whole, and the next takes its place", async (_, tear) => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("bob")], "whole");
  await fixture.storage.commit({
    records: ["with it", "torn"].map((value) => fixture.record([direct("bob")], value)),
    stateWrites: [{ key: "marker", value: "" }],
  });
  const [file = ""] = logFiles(fixture.home);
  await afterKill(fixture, () => tear(file, readFileSync(file).indexOf("torn")));
  expect(await fixture.storage.state.get(["marker"])).toEqual([undefined]);
  await fixture.append([direct("bob")], "next");
  await afterKill(fixture);
  expect(await fixture.values(direct("bob"))).toEqual(["whole", "next"]);
});

test.each<[string, (log: Buffer, second: number) => unknown]>([
  ["record", (log) => log.write('"owt"', log.indexOf('"two"'))],
  ["length", (log, second) => log.writeUInt32LE(7, second + 4)],
  ["head", (log, second) => log.fill(0, second, second + 40)],
])("damage to a commit's %s is not taken for a torn write, which would drop those after it", async (_, spoil) => {
  const fixture = await openFixture(subject);
  for (const value of ["one", "two", "three"]) await fixture.append([direct("bob")], value);
  const [file = ""] = logFiles(fixture.home);
  const damage = () => {
    const log = readFileSync(file);
    spoil(log, log.indexOf("]}", log.indexOf('"finishedSegments"', log.indexOf('"one"'))) + 2);
    writeFileSync(file, log);
  };
  const error = await afterKill(fixture, damage).catch((error) => error);
  expect(error?.message).toContain(`${file} is damaged`);
  await fixture.reopen(async () => truncateSync(file, Number(/cut the file to (\d+)/.exec(error.message)?.[1])));
  expect(await fixture.values(direct("bob"))).toEqual(["one"]);
});

test("a start syncs the last commit of a killed hub, also if that filled its file", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("bob")], "x".repeat(32 * MIB));
  const synced: number[] = [];
  const { fdatasyncSync } = fs;
  const spy = vi.spyOn(fs, "fdatasyncSync").mockImplementation((descriptor) => {
    synced.push(fs.fstatSync(descriptor).ino);
    fdatasyncSync(descriptor);
  });
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
  await afterKill(fixture);
  expect(synced).toEqual(logFiles(fixture.home).map((file) => statSync(file).ino));
});

test("a power cut that undoes a trim from before a kill loses no later commit", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([], "for the journal alone");
  await fixture.reopen();
  await fixture.log.trim(fixture.clock.now() + 1);
  await afterKill(fixture);
  await fixture.append([direct("bob")], "later");
  await afterKill(fixture, () => truncateSync(join(fixture.home, "hub.db-wal")));
  expect(await fixture.values(direct("bob"))).toEqual(["later"]);
});

test("a backup ends, although a sweep beside it could shrink the database below what it has copied", async () => {
  const { storage } = await openFixture(subject);
  await storage.state.write([{ key: "large", value: "x".repeat(8 * MIB) }]);
  await storage.state.sweep();
  await storage.state.write([{ key: "large", value: null }]);
  const endless = new AbortController();
  let [steps, sweeping] = [0, Promise.resolve()];
  const hasRoom = (bytes: number) => {
    if (++steps === 3) sweeping = storage.state.sweep();
    if (bytes < 0) endless.abort();
    return true;
  };
  const backup = storage.backUp?.(join(tempFolder(), "backup"), { files: new Map(), hasRoom, signal: endless.signal });
  await expect(backup).resolves.toBeUndefined();
  await sweeping;
});

test("a backup holds the mail that a trim frees while it is copying the log", async () => {
  const fixture = await openFixture(subject);
  const { storage, log, home, clock } = fixture;
  await fixture.append([direct("bob")], ...Array(24).fill("x".repeat(MIB)));
  let [steps, trimming] = [0, Promise.resolve()];
  // The first step copies the database, and the second the log.
  const hasRoom = () => {
    if (++steps === 2) trimming = log.drop(direct("bob")).then(() => log.trim(clock.now() + 1));
    return true;
  };
  const backup = join(tempFolder(), "backup");
  await storage.backUp?.(backup, { files: new Map(), hasRoom, signal: new AbortController().signal });
  await trimming;
  await fixture.reopen(() => unpackBackup(backup, join(home, "hub.db")));
  expect((await fixture.values(direct("bob"))).map(({ length }) => length)).toEqual(Array(24).fill(MIB));
});

test("a database without its log is refused, and the error names the file", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("bob")], "unread");
  const [file = ""] = logFiles(fixture.home);
  await expect(fixture.reopen(async () => rmSync(file))).rejects.toThrow(`${file} is missing`);
});

test("one unread message keeps none of the space of those that were stored with it", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("ann")], "unread");
  await fixture.append([direct("bob")], ...Array(400).fill("x".repeat(100_000)));
  await fixture.ack(direct("bob"), 400);
  fixture.clock.advance(HOUR);
  await fixture.log.trim(fixture.clock.now());
  expect(usedBy(fixture.home)).toBeLessThan(MIB);
  await fixture.append([direct("ann")], "later");
  await afterKill(fixture);
  expect(await fixture.values(direct("ann"))).toEqual(["unread", "later"]);
});

test("trimming gives the disk space back", async () => {
  const { append, ack, log, clock, home } = await openFixture(subject);
  await append([direct("bob")], ...Array(300).fill("x".repeat(100_000)));
  await ack(direct("bob"), 300);
  expect(usedBy(home)).toBeGreaterThan(25 * MIB);
  clock.advance(HOUR);
  await log.trim(clock.now());
  expect(usedBy(home)).toBeLessThan(MIB);
});

test("one damaged record spoils none of those stored with it", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("bob")], "one", "two", "three");
  const [file = ""] = logFiles(fixture.home);
  await fixture.reopen(async () => writeFileSync(file, readFileSync(file, "latin1").replace("two", "owt"), "latin1"));
  expect(await fixture.values(direct("bob"))).toEqual(["one", "undecodable", "three"]);
});

test("a file of a newer format is refused", async () => {
  const fixture = await openFixture(subject);
  const reopened = fixture.reopen(async () => edit(fixture.home, "PRAGMA user_version = 99"));
  await expect(reopened).rejects.toThrow(/format is version 99.*upgrade/);
});

test("a home has one holder at a time", () => {
  const home = tempFolder();
  const release = lockHome(home);
  expect(() => lockHome(home)).toThrow(HomeInUse);
  release();
  lockHome(home)();
});
