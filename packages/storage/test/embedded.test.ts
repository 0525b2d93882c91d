import { cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { HOUR, MIB } from "@agentbus/protocol";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import { HomeInUse, lockHome, openStorage } from "../src/index.ts";
import { direct, openFixture, type Subject } from "./conformance/fixture.ts";
import { conformanceSuite } from "./conformance/index.ts";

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

const logFiles = (home: string) => readdirSync(join(home, "log")).map((name) => join(home, "log", name));
const usedBy = (home: string) =>
  readdirSync(home, { recursive: true }).reduce((sum, file) => sum + statSync(join(home, String(file))).size, 0);

/** The home as a kill would leave it at this moment. */
async function afterKill(fixture: Awaited<ReturnType<typeof openFixture>>, damage = () => {}) {
  const copy = tempFolder();
  cpSync(fixture.home, copy, { recursive: true });
  await fixture.reopen(async () => {
    rmSync(fixture.home, { recursive: true });
    cpSync(copy, fixture.home, { recursive: true });
    damage();
  });
}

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
