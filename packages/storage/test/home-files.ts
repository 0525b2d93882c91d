import { cpSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { tempFolder } from "../../../test/support/temp-folder.ts";
import type { Fixture } from "./conformance/fixture.ts";

export const logFiles = (home: string) => readdirSync(join(home, "log")).map((name) => join(home, "log", name));

/** Reopens the home as a kill would leave it at this moment. */
export async function afterKill(fixture: Fixture, damage: () => unknown = () => {}) {
  const copy = tempFolder();
  cpSync(fixture.home, copy, { recursive: true });
  await fixture.reopen(async () => {
    rmSync(fixture.home, { recursive: true });
    cpSync(copy, fixture.home, { recursive: true });
    damage();
  });
}
