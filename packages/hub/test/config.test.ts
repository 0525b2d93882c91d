import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { type ConfigSources, loadConfig, VARIABLES } from "@agentbus/hub";
import { DAY, MIB } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { tempFolder } from "../../../test/support/temp-folder.ts";

function load(content: string | Uint8Array, { env, flags }: Partial<ConfigSources> = {}) {
  const home = tempFolder();
  writeFileSync(join(home, "config.yaml"), content);
  return loadConfig({ env: { ...env, AGENT_BUS_HOME: home }, flags });
}

const settingsOf = ({ home: _, file: __, ...settings }: ReturnType<typeof load>) => settings;

test("a flag wins over the environment, which wins over the file", () => {
  const file = "port: 1\nhub_id: file\nlog_level: warn\nredis: {url: 'redis://127.0.0.1:1', tls: {}}";
  const env = { AGENT_BUS_PORT: "2", AGENT_BUS_HUB_ID: "env", AGENT_BUS_LOG_LEVEL: " " };
  expect(
    load(file, { env: { ...env, AGENT_BUS_REDIS_URL: "redis://127.0.0.1:2" }, flags: { port: "3" } }),
  ).toMatchObject({
    port: 3,
    hub_id: "env",
    log_level: "warn",
    host: "127.0.0.1",
    redis: { url: "redis://127.0.0.1:2", tls: {} },
  });
});

test("the example file is the defaults, and so is an empty file or none", () => {
  const defaults = settingsOf(loadConfig({ env: { AGENT_BUS_HOME: tempFolder() } }));
  const example = fileURLToPath(new URL("../../../config/config.example.yaml", import.meta.url));
  expect(settingsOf(load("", { env: { AGENT_BUS_CONFIG: example } }))).toEqual(defaults);
  for (const empty of ["", "# nothing\n", "---\n", "limits:\ntls:\n"])
    expect(settingsOf(load(empty))).toEqual(defaults);
});

test("the manual names every setting and variable", () => {
  const manual = readFileSync(new URL("../../../docs/configuration.md", import.meta.url), "utf8");
  const { limits, retention, warnings: _, ...rest } = settingsOf(load(""));
  const names = [limits, retention, rest, VARIABLES].flatMap(Object.keys);
  expect(names.filter((name) => !new RegExp(`\`${name}[\`.]`).test(manual))).toEqual([]);
});

test("a file as Windows and people write it reads like a clean one", () => {
  const clean = `port: 7700\nlog_backend: memory\nlimits: {payload_bytes: ${MIB}, batch: 2000}\nretention: {unread: 7d}`;
  const typed = `\ufeffport: "7700" \r\n\r\nlog_backend: Memory\r\nlimits:\r\n    payload_bytes: 1 MiB\r\n    batch: 2_000\r\nretention:\r\n  unread: 7 Days\r\n`;
  expect(settingsOf(load(typed))).toEqual(settingsOf(load(clean)));
  expect(load("# With the line ends of an old Mac\rport: 7700\r").port).toBe(7700);
  expect(load(typed).retention.unread).toBe(7 * DAY);
});

test("the paths in a file are relative to that file", () => {
  const { home, policy, tls, nats } = load(
    "policy: p.yaml\ntls: {cert: c.pem, key: /k.pem}\nnats: {credentials_file: n.creds}",
  );
  expect([policy, tls?.cert, tls?.key]).toEqual([join(home, "p.yaml"), join(home, "c.pem"), "/k.pem"]);
  expect(nats.credentials_file).toBe(join(home, "n.creds"));
});

test.each([
  ["\nprot: 1", /config.yaml:2: unknown key "prot": did you mean "port"/],
  ["Port: 1", /config.yaml:1: unknown key "Port": did you mean "port"/],
  ["limits:\n  payload_byte: 1", /config.yaml:2: unknown key "limits.payload_byte": did you mean "payload_bytes"/],
  ["port: 70000", /config.yaml:1: "port" is 70000: the most allowed is 65535/],
  ["port: http", /config.yaml:1: "port" is "http": it must be a (whole )?number/],
  ["log_backend: rabitmq", /"log_backend" is "rabitmq": did you mean "rabbitmq"/],
  ["limits:\n  payload_bytes: 1 meg", /config.yaml:2: "limits.payload_bytes".*"1 meg".*512 KiB/],
  ["retention:\n  unread: 30", /config.yaml:2: "retention.unread".*30.*a number and a unit/],
  ["allowed_hosts: a.test", /"allowed_hosts" is "a.test": it must be a list/],
  ["allowed_hosts: [https://a.test]", /"allowed_hosts\[0\]".*a host's name alone/],
  ["allowed_hosts:\n  - *.test", /config.yaml.*put quotes around/],
  ["tls:\n  cert: c.pem", /config.yaml:1: "tls.key" is missing/],
  ["public_url: bus.example.org", /"public_url".*write one like https:/],
  ["issuers: [{issuer: a, audience: b, jwks_url: 'http://login.test'}]", /"issuers\[0\].jwks_url".*https:/],
  ["port: 1\nport: 2", /config.yaml:2: .*unique/],
  ["limits:\n\tbatch: 1", /config.yaml:2: Tabs/],
  ["port=7700", /config.yaml: .*a set of keys and values/],
  [Buffer.from("\ufeffport: 1", "utf16le"), /config.yaml is not UTF-8 text: save it as UTF-8/],
])("a slip names the file, the key and the fix: %j", (content, message) => {
  expect(() => load(content)).toThrow(message);
});

test("a bad variable or flag is named as the source, and a misspelt variable gets a warning", () => {
  expect(() => load("port: 1", { env: { AGENT_BUS_PORT: "x" } })).toThrow(/^AGENT_BUS_PORT: "port" is "x"/);
  expect(() => load("", { flags: { log_level: "loud" } })).toThrow(/^--log-level: /);
  expect(() => load("", { env: { AGENT_BUS_CONFIG: "missing.yaml" } })).toThrow(/cannot read .*missing.yaml/);
  expect(load("", { env: { AGENTBUS_PORT: "1" } }).warnings).toEqual([expect.stringContaining("AGENT_BUS_PORT?")]);
});

test.each([
  "rabbitmq: amqp://user:20406@broker.test",
  "redis:\n  url: [redis://:20406@broker.test]",
  "kafka:\n  sasl: {username: user, password: 20406}",
  "nats: {url: 'nats://user:20406@broker.test}",
])("an error never shows a broker's password: %j", (content) => {
  expect(() => load(content)).toThrow(/^[^ ]*config.yaml:\d: (?!.*20406)/);
});
