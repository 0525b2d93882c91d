import { rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import { expect, test } from "vitest";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import { unpackBackup } from "../src/index.ts";
import { direct, openFixture } from "./conformance/fixture.ts";
import { afterKill } from "./home-files.ts";

const NAMES = ["ann", "bob", "eve"];
const COMMITS = ["append", "append", "append", "ack", "ack", "drop"] as const;
const CHORES = ["trim", "trim", "sweep", "backup"] as const;

const step = fc.record({
  action: fc.constantFrom(...COMMITS, ...CHORES, "kill", "power cut", "restore"),
  name: fc.constantFrom(...NAMES),
  others: fc.subarray(NAMES),
  count: fc.integer({ min: 1, max: 6 }),
  size: fc.constantFrom(1, 1000, 150_000),
});

test.each([1, 2, 3, 4])("commits outlive kills and power cuts amid trims and backups (seed %i)", async (seed) => {
  const fixture = await openFixture({ settings: () => ({}) });
  // From here on, SQLite's write-ahead log holds nothing that a power cut must spare.
  await fixture.reopen();
  const unread = new Map(NAMES.map((name) => [name, [] as number[]]));
  const listOf = (name: string) => unread.get(name) ?? [];
  let chores: Promise<unknown>[] = [];
  let last = 0;

  function backUp() {
    const path = join(tempFolder(), "backup");
    const options = { files: new Map(), hasRoom: () => true, signal: new AbortController().signal };
    return Promise.resolve(fixture.storage.backUp?.(path, options)).then(() => path);
  }

  function begin(chore: Promise<unknown>) {
    chore.catch(() => {});
    chores.push(chore);
  }

  for (const { action, name, others, count, size } of fc.sample(step, { seed, numRuns: 150 })) {
    const { storage, log, home, clock } = fixture;
    if (action === "append") {
      const numbers = Array.from({ length: count }, () => ++last);
      await storage.commit({
        records: numbers.map((number) =>
          fixture.record(
            others.map((other) => direct(other)),
            [number, "x".repeat(size)],
          ),
        ),
        stateWrites: [{ key: "last", value: String(last) }],
      });
      for (const other of others) listOf(other).push(...numbers);
    } else if (action === "ack") {
      if (listOf(name).splice(0, 4 * count).length > 0) await fixture.ack(direct(name), 4 * count);
    } else if (action === "drop") {
      unread.set(name, []);
      await log.drop(direct(name));
    } else if (action === "trim") begin(log.trim(clock.now() + 1));
    else if (action === "sweep") begin(storage.state.sweep());
    else if (action === "backup") begin(backUp());
    else {
      if (action === "restore") {
        const backup = await backUp();
        await Promise.all(chores);
        await fixture.reopen(() => {
          rmSync(join(home, "log"), { recursive: true, force: true });
          return unpackBackup(backup, join(home, "hub.db"));
        });
      } else {
        for (let turn = 1; turn < count; turn++) await nextTurn();
        await afterKill(fixture, () => action === "power cut" && truncateSync(join(home, "hub.db-wal")));
        await Promise.allSettled(chores);
      }
      chores = [];
      expect(await fixture.storage.state.get(["last"])).toEqual([last ? String(last) : undefined]);
      for (const [name, numbers] of unread) {
        expect((await fixture.values(direct(name))).map(([number]) => number)).toEqual(numbers);
      }
    }
  }
  await Promise.all(chores);
});
