// Each install may compile SQLite, which takes a minute or more.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { cleanEnvironment } from "../support/hub-process.ts";
import { mainJob } from "../support/main-job.ts";
import { tempFolder } from "../support/temp-folder.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const work = mkdtempSync(join(tmpdir(), "agentbus-packaging-"));
const [origin, clone] = [join(work, "origin"), join(work, "clone")];

/** A user's environment: nothing of this checkout is on the PATH. */
function environment(home = join(work, "home")) {
  const PATH = process.env.PATH?.split(delimiter).filter((folder) => !folder.includes("node_modules"));
  return cleanEnvironment({ PATH: PATH?.join(delimiter) ?? "", AGENT_BUS_HOME: home, AGENT_BUS_PORT: "0" });
}

async function run(cwd: string, [program = "", ...args]: string[], home?: string) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, env: environment(home) }).catch((error) => {
    throw new Error(`${error.message}\n${error.stdout}`);
  });
  return stdout.trim();
}

/** Starts a hub, and gives the lines of its welcome that send with curl and read the message. */
async function serve(cwd: string, [program = "", ...args]: string[], home: string) {
  const child = spawn(program, args, { cwd, env: environment(home), detached: true });
  const closed = once(child, "close");
  onTestFinished(async () => {
    if (child.exitCode === null) process.kill(-(child.pid as number), "SIGKILL");
    await closed;
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const lines: string[] = [];
  for await (const line of createInterface(child.stdout)) {
    if (lines.push(line) && line.includes("receive --as bob")) return { example: lines.slice(-3).join("\n"), closed };
  }
  throw new Error(`no hub started:\n${lines.join("\n")}\n${log}`);
}

/** The console's files are the only ones that a hub reads from its package without importing them. */
async function expectConsole(home: string) {
  const page = `${JSON.parse(readFileSync(join(home, "hub.json"), "utf8")).url}/console/`;
  const html = await (await fetch(page)).text();
  const files = html.match(/(?<=(src|href)=")[^"]+/g) ?? [];
  expect(files).toContainEqual(expect.stringMatching(/\.js$/));
  for (const file of files) expect((await fetch(new URL(file, page))).status, file).toBe(200);
}

async function expectInstallToWork(source: string) {
  const project = tempFolder();
  const home = join(project, "home");
  writeFileSync(join(project, "package.json"), '{"private": true, "type": "module"}');
  await run(project, ["npm", "install", "--no-audit", source]);
  const agentbus = join(project, "node_modules/.bin/agentbus");
  expect(existsSync(join(project, "node_modules/agentbus/entry/dist/send.cjs"))).toBe(true);

  const { example, closed } = await serve(project, [agentbus, "serve"], home);
  expect(await run(tmpdir(), ["sh", "-ec", example])).toMatch(/alice → bob.*\n {2}hi$/);
  await expectConsole(home);

  // Help loads a command's whole file, so this finds any that the package lacks a dependency for.
  const listed = (await run(project, [agentbus, "--help"])).split("\n\n")[2]?.match(/(?<=^ {2})\S+/gm) ?? [];
  expect(listed).toContain("send");
  for (const command of listed) await run(project, [agentbus, command, "--help"], home);

  cpSync(new URL("consumer.ts.txt", import.meta.url), join(project, "consumer.ts"));
  const types = ["--types", "node", "--typeRoots", join(ROOT, "node_modules/@types")];
  const strict = ["--strict", "--module", "nodenext", "--target", "es2023", ...types];
  await run(project, [join(ROOT, "node_modules/.bin/tsc"), ...strict, "consumer.ts"]);
  expect(await run(project, [process.execPath, "consumer.js"], home)).toBe("bob 9007199254740993 invalid_request");

  await run(project, [agentbus, "stop"], home);
  expect(await closed).toEqual([0, null]);

  await mainJob([agentbus]);
}

describe("outside this checkout", { timeout: 900_000 }, () => {
  beforeAll(async () => {
    // The working tree as it is now, committed or not.
    const files = (await run(ROOT, ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"])).split(
      "\0",
    );
    for (const file of files) if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(origin, file));
    await run(origin, ["git", "init"]);
    await run(origin, ["git", "add", "."]);
    await run(origin, ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "commit", "-qm", "Copy"]);
    await run(work, ["git", "clone", origin, clone]);
  });
  afterAll(() => rmSync(work, { recursive: true, force: true }));

  it("npm start alone starts a hub in a fresh clone, and the commands that it prints work", async () => {
    const { example } = await serve(clone, ["npm", "start"], tempFolder());
    expect(await run(tmpdir(), ["sh", "-ec", example])).toMatch(/alice → bob.*\n {2}hi$/);
    expect(await run(clone, ["git", "status", "--short"])).toBe("");
  });

  it("the command and the typed SDK run the main job when installed from a packed file", async () => {
    await run(clone, ["npm", "install", "--ignore-scripts", "--no-audit"]);
    const packed = await run(clone, ["npm", "pack", "--silent", "--pack-destination", work]);
    await expectInstallToWork(join(work, packed));
  });

  it("the command and the typed SDK run the main job when installed from a git URL", async () => {
    await expectInstallToWork(`git+${pathToFileURL(origin)}`);
  });
});
