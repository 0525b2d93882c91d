import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { HOST_NAMES, planSettings } from "@agentbus/hosts";
import { parse as parseJsonc } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { overStdio } from "../support/mcp-clients.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { startTestHub } from "../support/test-hub.ts";
import { newUser } from "./scripted-host.ts";

const WIRING = { server: { command: "agentbus", args: ["mcp"] }, hook: "agentbus hook gemini", trust: true };

function put(path: string, text: string | Buffer) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

function filesIn(folder: string) {
  const files = (readdirSync(folder, { recursive: true }) as string[]).filter((file) =>
    statSync(join(folder, file)).isFile(),
  );
  return Object.fromEntries(files.sort().map((file) => [file, readFileSync(join(folder, file), "utf8")]));
}

/** Connects twice and disconnects, and gives the file as it was in between. */
function roundTrip(host: "codex" | "gemini", file: string, text: string) {
  const project = tempFolder();
  const path = put(join(project, file), text);
  const apply = (wiring?: typeof WIRING) => {
    for (const each of planSettings(host, { project, env: {} }, wiring)) each.save();
    return readFileSync(path, "utf8");
  };
  const connected = apply(WIRING);
  expect(apply(WIRING)).toBe(connected);
  expect(apply()).toBe(text);
  if (text.includes("\r\n")) expect(connected).not.toMatch(/[^\r]\n/);
  return connected.replace(/^\ufeff/, "");
}

test.each([
  ["claude", [".claude.json", ".claude/settings.json"], [".claude/settings.json", ".mcp.json"]],
  ["codex", [".codex/config.toml", ".codex/hooks.json"], [".codex/config.toml", ".codex/hooks.json"]],
  ["gemini", [".gemini/settings.json"], [".gemini/settings.json"]],
])(
  "connect %s makes its files for a user or a project, shows the change, repeats and is undone",
  async (host, own, shared) => {
    const { user, agentbus } = newUser();
    expect((await agentbus("connect", host, "--dry-run")).stdout).toMatch(/^Would change .*\n {2}\+ mcp/);
    expect(filesIn(user)).toEqual({});
    expect((await agentbus("connect", host, "--user", "--trust")).stdout).toContain("+ hooks.SessionStart");
    await agentbus("connect", host);
    expect(Object.keys(filesIn(user))).toEqual([...own, ...shared.map((file) => `shop/${file}`)]);
    expect((await agentbus("connect", host)).stdout).toContain("already connected");
    await Promise.all([agentbus("disconnect", host), agentbus("disconnect", host, "--user")]);
    expect(filesIn(user)).toEqual({});
  },
);

const THEIR_HOOK = '{ "matcher": "write_file", "hooks": [{ "type": "command", "command": "lint" }] }';

test.each([
  [
    "plain",
    `{\n  "theme": "dark",\n  "mcpServers": {\n    "db": { "command": "db" }\n  },\n  "hooks": { "AfterTool": [${THEIR_HOOK}] }\n}\n`,
  ],
  ["commented", '// mine\n{\n  /* a */ "theme": "dark", // b, c\n  "mcpServers": {\n    // none, yet\n  } // d\n}'],
  ["Windows", '\ufeff{\r\n\t"theme": "dark"\r\n}\r\n'],
  ["trailing-comma", '{\n  "theme": "dark",\n}\n'],
  ["one-line", '{"theme":"dark","id":12345678901234567890}'],
])("a %s JSON file keeps its settings, and comes back byte for byte", (_, text) => {
  const errors: [] = [];
  const settings = parseJsonc(roundTrip("gemini", ".gemini/settings.json", text), errors, { allowTrailingComma: true });
  expect(errors).toEqual([]);
  expect(settings).toMatchObject({ theme: "dark", mcpServers: { agentbus: WIRING.server } });
  expect(settings.hooks.AfterTool.at(-1).hooks).toMatchObject([{ command: WIRING.hook }]);
});

test.each([
  ["commented", '# mine\nmodel = "m" # fast\n\n[mcp_servers.db]\ncommand = "db"\n# the end\n'],
  ["Windows", '\ufeffmodel = "m"\r\n\r\n[mcp_servers.agentbus2]\r\ncommand = "db"\r\n'],
])("a %s TOML file keeps its settings, and comes back byte for byte", (_, text) => {
  expect(parseToml(roundTrip("codex", ".codex/config.toml", text))).toMatchObject({
    model: "m",
    mcp_servers: { agentbus: WIRING.server },
  });
});

test("connecting anew replaces the old command, and keeps the user's keys, their link and its mode", () => {
  const project = tempFolder();
  const old = { type: "command", command: "/old/agentbus.js hook gemini" };
  const settings = {
    mcpServers: { agentbus: { command: "old", env: { A: "1" } } },
    hooks: { AfterTool: [{ hooks: [old, { command: "lint" }] }] },
  };
  const real = join(project, "dotfiles.json");
  writeFileSync(real, JSON.stringify(settings), { mode: 0o640 });
  mkdirSync(join(project, ".gemini"));
  symlinkSync(real, join(project, ".gemini/settings.json"));
  const toml = put(
    join(project, ".codex/config.toml"),
    '[mcp_servers.agentbus]\nargs = [\n  "old",\n]\n[mcp_servers.agentbus.env]\nA = "1"\n\n# kept\n[tui]\nx = 1\n',
  );
  for (const host of ["gemini", "codex"] as const)
    for (const file of planSettings(host, { project, env: {} }, WIRING)) file.save();
  const entry = { ...WIRING.server, env: { A: "1" } };
  expect(JSON.parse(readFileSync(real, "utf8"))).toMatchObject({
    mcpServers: { agentbus: entry },
    hooks: { AfterTool: [{ hooks: [{ command: "lint" }] }, { hooks: [{ command: WIRING.hook }] }] },
  });
  expect([lstatSync(join(project, ".gemini/settings.json")).isSymbolicLink(), statSync(real).mode & 0o777]).toEqual([
    true,
    0o640,
  ]);
  expect(readFileSync(toml, "utf8")).toContain("# kept\n[tui]");
  expect(parseToml(readFileSync(toml, "utf8"))).toMatchObject({ mcp_servers: { agentbus: entry } });
});

test.each([
  ["claude", ".claude/settings.json", '{\n  "a": 1\n  "b": 2\n}', "line 3 is not JSON"],
  ["claude", ".claude/settings.json", '{"hooks": {"Stop": {}}}', "hooks.Stop is not a list"],
  ["gemini", ".gemini/settings.json", "[]", "its top level is not an object"],
  ["gemini", ".gemini/settings.json", Buffer.from("\ufeff{}", "utf16le"), "it is not UTF-8"],
  ["codex", ".codex/config.toml", 'a = 1\nmodel = "m', "line 2 is not TOML"],
  [
    "codex",
    ".codex/config.toml",
    'mcp_servers = { db = { command = "db" } }',
    "its mcp_servers are not written as tables",
  ],
])("connect %s names the fault in a malformed %s and changes nothing", async (host, file, text, fault) => {
  const { user, project, agentbus } = newUser();
  const path = put(join(project, file), text);
  const before = filesIn(user);
  await expect(agentbus("connect", host)).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`${path}: ${fault}`),
  });
  expect(filesIn(user)).toEqual(before);
});

test("a remote hub's token is tried, kept out of the project, and found by the bridge", async () => {
  const hub = await startTestHub();
  const { user, project, agentbus } = newUser();
  await expect(agentbus("connect", "claude", "--url", hub.url, "--token", "a.b.c")).rejects.toThrow("not valid");
  await expect(agentbus("connect", "claude", "--url", hub.url)).rejects.toThrow("needs a token");
  expect(filesIn(user)).toEqual({});
  const token = await hub.token("dana");
  let shown = (await agentbus("connect", "claude", "--url", hub.url, "--token", token)).stdout;
  for (const host of HOST_NAMES) shown += (await agentbus("connect", host, "--url", hub.url)).stdout;
  expect(JSON.stringify(filesIn(project)) + shown).not.toContain(token);

  const { command, args } = JSON.parse((await agentbus("connect", "other", "--url", hub.url)).stdout).mcpServers
    .agentbus;
  const bridge = await overStdio("old", {
    home: join(user, ".agentbus"),
    cwd: project,
    command: [command, args[0]],
    args: args.slice(2),
  });
  expect((await bridge.call("bus_join")).agent_id).toMatch(/^dana\/shop-/);
  expect(existsSync(join(user, ".agentbus", "hub.log"))).toBe(false);
});

test("a mistyped host is an error, while another host gets its config printed", async () => {
  const { agentbus } = newUser();
  await expect(agentbus("connect", "cluade")).rejects.toMatchObject({
    code: 2,
    stderr: expect.stringContaining('did you mean "claude"'),
  });
  for (const host of ["cursor", "cline", "vscode"]) {
    expect((await agentbus("connect", host)).stdout).toContain("mcpServers");
  }
});
