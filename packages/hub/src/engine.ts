import type { KeyObject } from "node:crypto";
import { EventEmitter } from "node:events";
import { type Context, type Core, type Doors, Policy, startCore } from "@agentbus/core";
import type { Clock } from "@agentbus/protocol";
import { lockHome, openStorage } from "@agentbus/storage";
import type { Logger } from "pino";
import { checkedDoors } from "./auth/checked-doors.ts";
import type { Credential } from "./auth/credential.ts";
import { tokenHandlers } from "./auth/handlers.ts";
import { ensureOwnerToken, type OwnerToken } from "./auth/owner.ts";
import { Tokens } from "./auth/tokens.ts";
import { Verifier } from "./auth/verifier.ts";
import type { Config } from "./config/load.ts";
import { readPolicy } from "./config/policy-file.ts";
import { Reloads } from "./config/reloads.ts";
import { type Mesh, openMesh } from "./federation/mesh.ts";
import { loadHubId, loadKey, makeHome } from "./home.ts";
import { logEvents } from "./logging.ts";
import { Shutdown } from "./shutdown.ts";

export interface EngineOptions {
  readonly config: Config;
  readonly clock: Clock;
  readonly logger: Logger;
}

/** A hub without its listener: storage, the core and who may call it. */
export interface Engine extends EngineOptions {
  readonly hubId: string;
  readonly key: KeyObject;
  readonly context: Context;
  readonly core: Core;
  readonly doors: Doors;
  readonly reloads: Reloads;
  readonly mesh: Mesh;
  readonly owner: OwnerToken;
  /** The credential in an `Authorization` header. Rejects unless it holds now. */
  authenticate(authorization: string | undefined): Promise<Credential>;
  /** Refuses new calls, and answers those that wait or are under way. */
  drain(): Promise<void>;
  /** Drains, commits, and lets go of the home. */
  close(): Promise<void>;
}

export function openEngine(options: EngineOptions): Promise<Engine> {
  const { config, clock, logger } = options;
  const { home, limits, retention, policy: policyFile } = config;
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
    const storage = await openStorage({ home, hubId, settings: config, clock, warn: (text) => logger.warn(text) });
    shutdown.add(() => storage.close());
    const context = { hubId, storage, clock, limits, retention, policy, events };

    const mesh = await openMesh(context, config, reloads, logger);
    const verifier = new Verifier(key, config.issuers, clock, (token) => mesh.trust.credentialOf(token));
    const tokens = new Tokens(context, key);
    await tokens.load();
    let owner = await ensureOwnerToken(home, tokens, verifier);
    const ownerToken = {
      id: (): string | undefined => owner.credential.id,
      async renew(): Promise<void> {
        owner = await ensureOwnerToken(home, tokens, verifier);
      },
    };

    const core = await startCore(context, async (parts) => {
      const federation = mesh.start(parts);
      const handlers = { ...tokenHandlers(context, tokens, ownerToken), ...federation.handlers };
      return { handlers, stop: federation.stop };
    });
    const draining = new Shutdown();
    draining.add(() => core.stop());
    shutdown.add(() => draining.run());
    return {
      ...options,
      hubId,
      key,
      context,
      core,
      doors: checkedDoors(core.doors, (credential) => tokens.lapse(credential)),
      reloads,
      mesh,
      get owner() {
        return owner;
      },
      async authenticate(authorization) {
        const credential = await verifier.verify(authorization);
        const lapse = tokens.lapse(credential);
        if (lapse) throw lapse;
        return credential;
      },
      drain: () => draining.run(),
      close: () => shutdown.run(),
    };
  });
}
