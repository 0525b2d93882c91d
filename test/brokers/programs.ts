import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { outsideClients } from "../mcp/outside-clients.ts";
import { conda, debian, goModule, maven, type Recipe, systemProgram } from "./recipes.ts";

/** Everything that `npm run brokers` can install. A new program is one more row. */
export const PROGRAMS = {
  redis: conda("redis-server=8.8"),
  rabbitmq: conda("rabbitmq-server=4.2"),
  // Later releases need Go 1.27.
  nats: goModule("github.com/nats-io/nats-server/v2@v2.15.3"),
  kafka: maven(
    "org.apache.kafka:kafka_2.13:4.4.0",
    "org.apache.kafka:kafka-tools:4.4.0",
    "org.slf4j:slf4j-simple:1.7.36",
  ),
  // conda-forge's has no promtool, which later Debian releases package by itself.
  prometheus: debian("?or(?exact-name(prometheus),?exact-name(promtool))"),
  // Traces the hub's syncs and fails its writes. There is none for other systems.
  ...(process.platform === "linux" && { strace: conda("strace=7.2") }),
  mcp: outsideClients,
  chromium: systemProgram("chromium"),
  nginx: conda("nginx=1.31"),
  compose: conda("docker-compose=5.5"),
  kustomize: conda("kustomize=5.8"),
  kubernetes: conda("kubernetes-server=1.34", "etcd=3.4"),
} satisfies Record<string, Recipe>;

export type ProgramName = keyof typeof PROGRAMS;

/** Large, and used by slow tests alone, so they are installed only by name. */
export const ON_REQUEST: string[] = ["compose", "kustomize", "kubernetes"] satisfies ProgramName[];

/** Shared by all checkouts, so that a fresh clone does not install again. */
export const CACHE_FOLDER = resolve(
  process.env.AGENT_BUS_TEST_CACHE || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "agentbus-tests"),
);

/** Named for the packages, so that checkouts which pin different versions do not disturb each other. */
export function installFolder(name: ProgramName): string {
  const digest = createHash("sha256").update(PROGRAMS[name].packages.join(" ")).digest("hex");
  return join(CACHE_FOLDER, `${name}-${digest.slice(0, 8)}`);
}

/** Written last, so that an interrupted install does not count. */
export function installedMarker(name: ProgramName): string {
  return join(installFolder(name), ".installed");
}

export function isInstalled(name: ProgramName): boolean {
  return existsSync(installedMarker(name));
}

export function notInstalledMessage(name: ProgramName): string {
  return `${name} is not installed in ${CACHE_FOLDER}. Run: npm run brokers -- ${name}`;
}

/** A path inside an installed program, such as `programPath("redis", "bin/redis-cli")`. */
export function programPath(name: ProgramName, path: string): string {
  if (!isInstalled(name)) throw new Error(notInstalledMessage(name));
  return join(installFolder(name), path);
}
