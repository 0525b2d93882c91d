import { readFileSync } from "node:fs";
import { DAY, errorMessage, formatTime, type Output, quote } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { agrees } from "../frame/confirm.ts";
import { CALL_FLAGS, clientFor } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { duration, type FlagValues, HOME_FLAG, JSON_FLAG } from "../frame/flags.ts";
import { group } from "../frame/group.ts";
import { note, show } from "../frame/output.ts";
import { span, table } from "../frame/table.ts";

const DEFAULT_OVERLAP_MS = 7 * DAY;

function linkTable({ hubs }: Output<"list_hubs">): string {
  return table(
    hubs,
    {
      HUB: (hub) => hub.id,
      STATE: (hub) => hub.state,
      BACKLOG: (hub) => hub.backlog,
      OLDEST: (hub) => (hub.backlog > 0 ? span(hub.oldest_age_ms) : undefined),
      URL: (hub) => hub.url,
      ERROR: (hub) => (hub.state === "up" ? undefined : hub.last_error?.message),
    },
    "No linked hubs.",
  );
}

/** A hub may have been given its id by a flag or a variable that this command does not see. */
function runningId(home: string): Promise<string | undefined> {
  return clientFor({ home }, { env: {} })
    .call("status", {})
    .then(
      ({ hub }) => hub,
      () => undefined,
    );
}

const key = command({
  about: "Prints the public key alone. It makes the key if need be, and needs no running hub.",
  flags: {
    rotate: { help: "Make a new key. Clients' tokens are not affected" },
    overlap: { value: "TIME", type: duration, help: "How long the old key goes on working (default: 7d)" },
    ...JSON_FLAG,
    ...HOME_FLAG,
    config: { value: "FILE", help: "The YAML settings, for the hub's id" },
  },
  examples: ["agentbus hub key", "agentbus hub key --rotate --overlap 2d"],
  async run({ rotate, overlap, json, ...where }) {
    if (overlap !== undefined && !rotate) throw new CommandError("--overlap is for a rotation: add --rotate", "usage");
    const [{ fingerprint, ownIdentity }, { configFor }] = await Promise.all([
      import("@agentbus/hub"),
      import("../frame/hub-config.ts"),
    ]);
    const config = configFor(where);
    const { hubId: settingsId, keys } = ownIdentity(config);
    const hubId = (await runningId(config.home)) ?? settingsId;
    const overlapMs = overlap ?? DEFAULT_OVERLAP_MS;
    if (rotate) keys.rotate(overlapMs);
    const reply = { id: hubId, key: keys.current, fingerprint: fingerprint(keys.current) };
    await show({ json }, reply, () => reply.key);
    if (json) return;
    note(`Hub ${hubId}, fingerprint ${reply.fingerprint}`);
    if (rotate && config.state.url !== undefined) note(`First copy ${keys.file} to every replica's home.`);
    if (rotate) note(`Each peer must pin this key by ${formatTime(Date.now() + overlapMs)}: agentbus hub add URL`);
  },
});

const ADD_FLAGS = {
  fingerprint: { value: "TEXT", help: "The fingerprint that `agentbus hub key` shows there, in place of the question" },
  yes: { short: "y", help: "Trust the key that the URL shows, without the question" },
  id: { value: "HUB", help: "The peer's id, with --key, in place of reading its card" },
  key: { value: "KEY", multiple: true, help: "The peer's public key" },
  export: { value: "PATTERN", multiple: true, help: "A topic pattern to send (default: all commons topics)" },
  import: { value: "PATTERN", multiple: true, help: "A topic pattern to accept (default: all)" },
  carry: { value: "TENANT", multiple: true, help: "A tenant whose traffic it carries (default: your own)" },
  transit: { help: "Carry third hubs' messages, and let the peer pass this hub's on" },
  reaches: { value: "HUB", multiple: true, help: "A hub behind this peer, on a transit link" },
  ca: { value: "FILE", help: "The private authority that signed the peer's certificate" },
  "allow-http": { help: "Allow plain HTTP to a host that is not loopback" },
  timeout: { value: "TIME", type: duration, help: "How long to wait for the peer's answers (default: 15s)" },
  ...CALL_FLAGS,
} as const;

type AddFlags = FlagValues<typeof ADD_FLAGS>;

function readAuthority(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch (error) {
    throw new CommandError(
      `--ca is ${quote(file)}: give a PEM file that can be read (${errorMessage(error)})`,
      "usage",
    );
  }
}

async function confirm(id: string, shown: string, flags: AddFlags): Promise<void> {
  const digits = (text: string): string => text.toLowerCase().replace(/[\s:-]/g, "");
  if (flags.fingerprint !== undefined) {
    if (digits(flags.fingerprint) === digits(shown)) return;
    throw new CommandError(
      `the key of ${id} has the fingerprint ${shown}, not ${quote(flags.fingerprint)}: check the address with its operator`,
      "denied",
    );
  }
  if (!flags.json) note(`Hub ${id} has the fingerprint ${shown}`);
  if (flags.yes) return;
  if (!process.stdin.isTTY) {
    const remedy = `compare ${shown} with \`agentbus hub key\` at ${id}, then pass it as --fingerprint`;
    throw new CommandError(`there is no terminal to ask: ${remedy}`, "usage");
  }
  if (!(await agrees(`Does \`agentbus hub key\` at ${id} show the same?`)))
    throw new CommandError("not linked", "denied");
}

/** The peer's id and keys: as given, or from its card once its fingerprint is confirmed. */
async function identify(
  url: string | undefined,
  ca: string | undefined,
  flags: AddFlags,
): Promise<{ id: string; key: string[] }> {
  const { fingerprint, readHubCard } = await import("@agentbus/hub");
  if (flags.id !== undefined && flags.key) {
    if (flags.fingerprint !== undefined) await confirm(flags.id, fingerprint(flags.key[0] ?? ""), flags);
    return { id: flags.id, key: flags.key };
  }
  if (url === undefined || flags.id !== undefined || flags.key) {
    throw new CommandError("give the peer's URL, or both --id and --key for a hub that cannot be dialled", "usage");
  }
  const { hub_id, key } = await readHubCard({ url, ca, timeout: flags.timeout, allow_http: flags["allow-http"] });
  await confirm(hub_id, fingerprint(key), flags);
  return { id: hub_id, key: [key] };
}

const add = command({
  args: ["[URL]"],
  about:
    "Run it at both hubs. For a peer that is linked already, it changes the key and what you give, and keeps the rest.",
  flags: ADD_FLAGS,
  examples: [
    "agentbus hub add https://paris.example.org:7600",
    'agentbus hub add https://paris.example.org:7600 --ca ca.pem --export "news.>"',
    "agentbus hub add --id laptop --key=KEY    # a hub that only dials out",
  ],
  async run(flags, [url]) {
    const bus = clientFor(flags);
    const { hubs } = await bus.call("list_hubs", {});
    const ca = flags.ca === undefined ? undefined : readAuthority(flags.ca);
    const { id, key } = await identify(url, ca, flags);
    const { transit, reaches, carry: tenants, "allow-http": allow_http } = flags;
    const timeout = flags.timeout === undefined ? undefined : `${flags.timeout}ms`;
    const terms = { export: flags.export, import: flags.import, tenants, transit, reaches };
    const reply = await bus.call("register_hub", { id, key, url, ca, allow_http, timeout, ...terms });
    await show(flags, reply, () => linkTable(reply));
    if (!flags.json && !hubs.some((hub) => hub.id === id)) note(`The link comes up once ${id} has added this hub too.`);
  },
});

const list = command({
  flags: CALL_FLAGS,
  examples: ["agentbus hub list", "agentbus hub list --json"],
  async run(flags) {
    const reply = await clientFor(flags).call("list_hubs", {});
    await show(flags, reply, () => linkTable(reply));
  },
});

const remove = command({
  args: ["HUB"],
  about: "What is left in its outboxes becomes dead letters.",
  flags: CALL_FLAGS,
  examples: ["agentbus hub remove paris"],
  async run(flags, [id = ""]) {
    const reply = await clientFor(flags).call("remove_hub", { id });
    await show(flags, reply, () => linkTable(reply));
  },
});

export const run = group(
  {
    key: ["Print this hub's public key, or rotate it", () => ({ run: key })],
    add: ["Link this hub with another", () => ({ run: add })],
    list: ["Show each link's state and backlog", () => ({ run: list })],
    remove: ["End a link", () => ({ run: remove })],
  },
  ["agentbus hub add https://paris.example.org:7600", "agentbus hub list"],
);
