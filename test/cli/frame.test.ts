import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { VERSION } from "@agentbus/protocol";
import { expect, it } from "vitest";
import { COMMANDS } from "../../packages/cli/src/command-table.ts";
import { EXIT } from "../../packages/cli/src/frame/exit.ts";
import { aligned } from "../../packages/cli/src/frame/table.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { commandOn, hubAndCommand, startNode } from "./agentbus.ts";

const manual = readFileSync(new URL("../../docs/cli.md", import.meta.url), "utf8");

it.each(Object.keys(COMMANDS))("agentbus %s has examples in its help, as do its subcommands", async (name) => {
  const { agentbus } = commandOn(tempFolder());
  const helpOf = async (words: string) => {
    const { code, stdout } = await agentbus(`${words} --help`);
    expect({ code, stdout }).toEqual({ code: 0, stdout: expect.stringMatching(/Examples?:\n[\s\S]*agentbus /) });
    return stdout;
  };
  const subcommands = /^Commands:\n(( {2}.*\n)+)/m.exec(await helpOf(name))?.[1]?.match(/(?<=^ {2})\S+/gm) ?? [];
  for (const subcommand of subcommands) await helpOf(`${name} ${subcommand}`);
});

it("names a slip and its remedy, and exits with 2", async () => {
  const { agentbus } = commandOn(tempFolder());
  const slips = {
    recieve: 'unknown command "recieve": did you mean "receive"?',
    constructor: 'unknown command "constructor"',
    "dlq lsit": 'did you mean "list"?',
    "--token=secret status": '"--token" comes before the command',
    "receive --folow": 'did you mean "--follow"?',
    "receive --wait 5": '--wait is "5": it must be a number and a unit',
    "receive --as --keep": "--as needs a value",
    "receive --as a --as b": "--as is given twice",
    "receive --keep=no": "--keep takes no value",
    subscribe: "PATTERN is missing",
  };
  for (const [args, message] of Object.entries(slips)) {
    expect(await agentbus(args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) });
  }
  expect((await agentbus("--version")).stdout).toBe(`${VERSION}\n`);
});

it("tells scripts why a call failed, by its exit code and as JSON", async () => {
  const { hub, agentbus } = await hubAndCommand({ config: { limits: { mailbox_messages: 1 } } });
  await hub.owner.send({ to: "bob", payload: 1 });
  const full = await agentbus("send bob hi --json");
  expect(full).toMatchObject({ code: 7, stdout: "" });
  expect(JSON.parse(full.stderr)).toMatchObject({ ok: false, error: { code: "mailbox_full" } });
  await hub.stop();
  for (const args of ["status", "send bob hi", "tail", "receive --follow"]) {
    expect(await agentbus(args)).toMatchObject({ code: 3, stderr: expect.stringContaining("no hub is running") });
  }
});

it("documents every command", () => {
  const table = /^\| Command \|.*\n(\|.*\n)+/m.exec(manual)?.[0] ?? "";
  const named = table.split("\n").flatMap((row) => row.split(" | ")[0]?.match(/(?<=[|,] `)[a-z]+/g) ?? []);
  expect(named.sort()).toEqual(Object.keys(COMMANDS).sort());
});

it("documents every exit code", () => {
  for (const code of Object.values(EXIT)) expect(manual).toContain(`\n| ${code} | `);
});

it("aligns wide and combining characters", () => {
  const rows = [
    ["漢字", "x"],
    ["e\u0301", undefined],
  ];
  expect(aligned(rows)).toBe("漢字  x\ne\u0301     -");
});

it("sends without loading any third-party package", async () => {
  const { hub } = await hubAndCommand();
  const hooks = join(hub.home, "hooks.mjs");
  writeFileSync(
    hooks,
    `export function load(url, context, next) {
      if (/node_modules.(?!@agentbus)/.test(url)) throw new Error("loaded " + url);
      return next(url, context);
    }`,
  );
  const register = `data:text/javascript,import { register } from "node:module"; register("${pathToFileURL(hooks)}")`;
  const unbundled = join(import.meta.dirname, "../../packages/cli/dist/index.js");
  const run = (...args: string[]) => startNode(["--import", register, unbundled, ...args, "--home", hub.home]).ended;
  expect(await run("send", "bob", "hi")).toMatchObject({ code: 0, stderr: "" });
  expect((await run("call")).stderr).toMatch(/loaded .*zod/);
});
