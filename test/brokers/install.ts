// Installs the programs that tests and benchmarks run against: `npm run brokers [-- NAME...]`.
import { mkdir, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import {
  CACHE_FOLDER,
  installedMarker,
  installFolder,
  isInstalled,
  ON_REQUEST,
  PROGRAMS,
  type ProgramName,
} from "./programs.ts";
import { findOnPath, PREREQUISITES } from "./recipes.ts";

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

/** Checkouts share the cache, so two installs of one program take turns. */
async function lock(file: string): Promise<void> {
  for (;;) {
    try {
      return await writeFile(file, String(process.pid), { flag: "wx" });
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "EEXIST") throw error;
    }
    await sleep(500);
    const holder = Number(await readFile(file, "utf8").catch(() => ""));
    if (!holder || !isRunning(holder)) await rm(file, { force: true });
  }
}

async function install(name: ProgramName): Promise<void> {
  const recipe = PROGRAMS[name];
  const missing = recipe.needs.filter((tool) => !findOnPath(tool)).map((tool) => PREREQUISITES[tool]);
  if (missing.length > 0) throw new Error(`needs ${missing.join(" and ")} on the PATH. Install that and run again.`);

  const folder = installFolder(name);
  await mkdir(CACHE_FOLDER, { recursive: true });
  await lock(`${folder}.lock`);
  const scratch = await mkdtemp(join(tmpdir(), "agentbus-install-"));
  try {
    if (isInstalled(name)) return;
    console.log(`${name}: installing ${recipe.packages.join(", ")}`);
    await rm(folder, { recursive: true, force: true });
    await recipe.install(folder, scratch);
    await writeFile(installedMarker(name), `${recipe.packages.join("\n")}\n`);
  } finally {
    await rm(scratch, { recursive: true, force: true });
    await rm(`${folder}.lock`, { force: true });
  }
}

async function ensureInstalled(name: string): Promise<void> {
  try {
    if (!Object.hasOwn(PROGRAMS, name)) throw new Error(`unknown. Choose from ${Object.keys(PROGRAMS).join(", ")}.`);
    const program = name as ProgramName;
    if (!isInstalled(program)) await install(program);
    console.log(`${name}: ready in ${installFolder(program)}`);
  } catch (error) {
    // Maven reports its errors on standard output.
    const { message, stdout = "" } = error as Error & { stdout?: string };
    console.error(`${name}: ${message}${stdout}`);
    process.exitCode = 1;
  }
}

const chosen = process.argv.slice(2);
const usual = Object.keys(PROGRAMS).filter((name) => !ON_REQUEST.includes(name));
await Promise.all((chosen.length > 0 ? chosen : usual).map(ensureInstalled));
