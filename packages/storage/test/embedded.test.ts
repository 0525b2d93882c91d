import { readdirSync, statSync } from "node:fs";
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

test("trimming gives the disk space back", async () => {
  const { append, ack, log, clock, home } = await openFixture(subject);
  const used = () => readdirSync(home).reduce((sum, file) => sum + statSync(join(home, file)).size, 0);
  await append([direct("bob")], ...Array(300).fill("x".repeat(100_000)));
  await ack(direct("bob"), 300);
  expect(used()).toBeGreaterThan(25 * MIB);
  clock.advance(HOUR);
  await log.trim(clock.now());
  expect(used()).toBeLessThan(MIB);
});

test("one damaged record spoils none of those stored with it", async () => {
  const fixture = await openFixture(subject);
  await fixture.append([direct("bob")], "one", "two", "three");
  await fixture.reopen(async () =>
    edit(fixture.home, `UPDATE segments SET records = replace(records, '"two"', '"2"')`),
  );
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
