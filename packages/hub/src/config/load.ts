import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type Environment, homeFolder } from "@agentbus/client";
import { nearest } from "@agentbus/protocol";
import { explainIssues } from "@agentbus/protocol/actions";
import { configSchema, type Settings } from "./schema.ts";
import { ConfigError, readYaml } from "./yaml-file.ts";

/** Each environment variable, with the key that it sets. */
export const VARIABLES: Record<string, string> = {
  AGENT_BUS_HUB_ID: "hub_id",
  AGENT_BUS_HOST: "host",
  AGENT_BUS_PORT: "port",
  AGENT_BUS_PUBLIC_URL: "public_url",
  AGENT_BUS_POLICY: "policy",
  AGENT_BUS_LOG_LEVEL: "log_level",
  AGENT_BUS_LOG_BACKEND: "log_backend",
  AGENT_BUS_RABBITMQ_URL: "rabbitmq.url",
  AGENT_BUS_RABBITMQ_MANAGEMENT_URL: "rabbitmq.management_url",
  KAFKA_BOOTSTRAP_SERVERS: "kafka.bootstrap_servers",
  AGENT_BUS_KAFKA_MECHANISM: "kafka.sasl.mechanism",
  AGENT_BUS_KAFKA_USERNAME: "kafka.sasl.username",
  AGENT_BUS_KAFKA_PASSWORD: "kafka.sasl.password",
  AGENT_BUS_NATS_URL: "nats.url",
  AGENT_BUS_REDIS_URL: "redis.url",
  AGENT_BUS_REDIS_SENTINELS: "redis.sentinels",
  AGENT_BUS_STATE_URL: "state.url",
  AGENT_BUS_STATE_SENTINELS: "state.sentinels",
  AGENT_BUS_REPLICA_HOST: "replicas.host",
  AGENT_BUS_REPLICA_PORT: "replicas.port",
};

const OTHER_VARIABLES = ["HOME", "CONFIG", "URL", "TOKEN", "AGENT"].map((name) => `AGENT_BUS_${name}`);

export interface ConfigSources {
  readonly env: Environment;
  /** Command-line flags, by their top-level key, and `home` and `config`. */
  readonly flags?: Readonly<Record<string, string | undefined>>;
}

export interface Config extends Settings {
  readonly home: string;
  /** The YAML file, or where it would be. */
  readonly file: string;
  /** What was ignored and may be a slip. */
  readonly warnings: readonly string[];
}

type Tree = Record<string, unknown>;

const isTree = (value: unknown): value is Tree => typeof value === "object" && value !== null && !Array.isArray(value);

const namesFile = (key: string, parentKey: string): boolean =>
  key === "policy" || key.endsWith("_file") || parentKey === "tls";

/** Every file that the YAML file names, such as a peer's certificate. */
export function filesNamedIn(file: string): string[] {
  const within = (value: unknown, key = "", parentKey = ""): string[] => {
    if (typeof value === "string") return namesFile(key, parentKey) ? [resolve(dirname(file), value)] : [];
    return Object.entries(value ?? {}).flatMap(([name, member]) => within(member, name, key));
  };
  return existsSync(file) ? within(readYaml(file).value) : [];
}

/** Drops keys left empty, and makes the paths of files relative to the YAML file, not to wherever the hub starts. */
function tidy(value: unknown, folder: string, key = "", parentKey = ""): unknown {
  if (typeof value === "string") return namesFile(key, parentKey) ? resolve(folder, value) : value;
  if (Array.isArray(value)) return value.map((item) => tidy(item, folder));
  if (!isTree(value)) return value;
  const given = Object.entries(value).filter(([, member]) => member !== null);
  return Object.fromEntries(given.map(([name, member]) => [name, tidy(member, folder, name, key)]));
}

/** The settings as an error may quote them. */
function withoutSecrets(value: unknown, key = ""): unknown {
  if (key === "password") return "(hidden)";
  if (typeof value === "string") return value.replace(/\/\/.*@/, "//(hidden)@");
  if (Array.isArray(value)) return value.map((item) => withoutSecrets(item));
  if (!isTree(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, withoutSecrets(member, name)]));
}

function withValue(tree: unknown, [key = "", ...rest]: string[], value: string): unknown {
  // A wrong shape in the file is left for the schema to name.
  if (!isTree(tree)) return tree;
  return { ...tree, [key]: rest.length === 0 ? value : withValue(tree[key] ?? {}, rest, value) };
}

function strayVariables(env: Environment): string[] {
  const known = [...Object.keys(VARIABLES), ...OTHER_VARIABLES];
  return Object.keys(env).flatMap((name) => {
    const [meant] = /^AGENT_?BUS_/i.test(name) && !known.includes(name) ? nearest(name, known) : [];
    return meant === undefined ? [] : `the variable ${name} is ignored: did you mean ${meant}?`;
  });
}

/** Flags win over the environment, which wins over the YAML file. */
export function loadConfig({ env, flags: { home: homeFlag, config: fileFlag, ...flags } = {} }: ConfigSources): Config {
  const home = homeFolder(homeFlag ? { AGENT_BUS_HOME: homeFlag } : env);
  const named = fileFlag ?? (env.AGENT_BUS_CONFIG?.trim() || undefined);
  const file = resolve(named ?? join(home, "config.yaml"));
  const yaml = named !== undefined || existsSync(file) ? readYaml(file) : undefined;

  const overrides = [
    ...Object.entries(VARIABLES).map(([source, key]) => ({ source, key, value: env[source]?.trim() })),
    ...Object.entries(flags).map(([key, value]) => ({ source: `--${key.replaceAll("_", "-")}`, key, value })),
  ].filter(({ value }) => value);
  const input = overrides.reduce(
    (tree, { key, value = "" }) => withValue(tree, key.split("."), value),
    tidy(yaml?.value ?? {}, dirname(file)),
  );

  const parsed = configSchema.safeParse(input);
  if (parsed.success) return { ...parsed.data, home, file, warnings: strayVariables(env) };
  const { path, message } = explainIssues(configSchema, withoutSecrets(input), parsed.error, "key");
  const source =
    overrides.findLast(({ key }) => key === path.join("."))?.source ?? yaml?.locate(path) ?? "the settings";
  throw new ConfigError(`${source}: ${message}`);
}
