import type { KeyObject } from "node:crypto";
import { EventEmitter } from "node:events";
import { type Context, Policy } from "@agentbus/core";
import type { Clock } from "@agentbus/protocol";
import { lockHome } from "@agentbus/storage";
import type { Logger } from "pino";
import { OwnerFile, type OwnerToken } from "./auth/owner.ts";
import type { Config } from "./config/load.ts";
import { readPolicy } from "./config/policy-file.ts";
import { Reloads } from "./config/reloads.ts";
import { LinkKeys } from "./federation/link-keys.ts";
import { loadHubId, loadKey, makeHome } from "./home.ts";
import { logEvents } from "./logging.ts";
import { type CoreSetup, type RunningCore, runCore } from "./running-core.ts";
import type { Service } from "./service.ts";
import { Shutdown } from "./shutdown.ts";

export interface EngineOptions {
  readonly config: Config;
  readonly clock: Clock;
  readonly logger: Logger;
  /** For a command that opens a stopped hub's home: no peer is dialled and no bridge runs, so no message moves. */
  readonly isolated?: boolean;
}

/** A hub without its listener. All of it but `running` works alike in a lone hub and in every replica. */
export interface Engine extends EngineOptions, Omit<Service, "ownerToken"> {
  readonly hubId: string;
  readonly key: KeyObject;
  readonly linkKeys: LinkKeys;
  /** The core's events, from whenever this process runs it. */
  readonly events: Context["events"];
  readonly reloads: Reloads;
  readonly owner: OwnerToken;
  /** The core, if this process runs it now. It is for measuring: a surface that needs it would fail on a follower. */
  readonly running: Pick<RunningCore, "context" | "core"> | undefined;
  /** Refuses new calls, and answers those that wait or are under way. */
  drain(): Promise<void>;
  /** Drains, commits, and lets go of the home. */
  close(): Promise<void>;
}

/** How a process comes by the core: it runs it alone, or is one of several replicas. */
export interface CoreAccess extends Pick<Engine, "running" | "drain" | "close"> {
  readonly service: Service;
}

async function accessCore(setup: CoreSetup): Promise<CoreAccess> {
  if (setup.config.state.url !== undefined) return (await import("./replicas/replica.ts")).Replica.start(setup);
  const running = await runCore(setup);
  return { service: running, running, drain: running.drain, close: running.close };
}

export function openEngine(options: EngineOptions): Promise<Engine> {
  const { config, clock, logger } = options;
  const { home, policy: policyFile } = config;
  return Shutdown.unlessStarted(async (shutdown) => {
    const events: Context["events"] = new EventEmitter();
    logEvents(events, logger);
    const reloads = new Reloads(logger);
    shutdown.add(() => reloads.stop());
    const policy = new Policy(clock, events);
    if (policyFile !== undefined) {
      const apply = (): void => policy.replace(readPolicy(policyFile));
      reloads.watch("policy", policyFile, apply);
      apply();
    }

    makeHome(home);
    shutdown.add(lockHome(home));
    const key = loadKey(home);
    const hubId = loadHubId(home, config.hub_id);
    const linkKeys = new LinkKeys(home, clock);
    reloads.watch("keys for links", linkKeys.file, () => linkKeys.load());
    const owner = new OwnerFile(home);
    const shared = { ...options, hubId, key, linkKeys, events, reloads };

    const access = await accessCore({ ...shared, policy, owner });
    shutdown.add(() => access.close());
    const { service } = access;
    return {
      ...shared,
      doors: service.doors,
      authenticate: (authorization) => service.authenticate(authorization),
      checkReady: () => service.checkReady(),
      get owner() {
        return owner.current;
      },
      get running() {
        return access.running;
      },
      drain: () => access.drain(),
      close: () => shutdown.run(),
    };
  });
}
