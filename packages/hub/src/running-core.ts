import type { KeyObject } from "node:crypto";
import type { EventEmitter } from "node:events";
import { type Context, type Core, type Policy, startCore, whyNotReady } from "@agentbus/core";
import { BusError } from "@agentbus/protocol";
import { type Lease, openStorage } from "@agentbus/storage";
import { checkedDoors } from "./auth/checked-doors.ts";
import { tokenHandlers } from "./auth/handlers.ts";
import { type OwnerFile, soundOwnerToken } from "./auth/owner.ts";
import { Tokens } from "./auth/tokens.ts";
import { Verifier } from "./auth/verifier.ts";
import type { Reloads } from "./config/reloads.ts";
import type { EngineOptions } from "./engine.ts";
import type { LinkKeys } from "./federation/link-keys.ts";
import { openMesh } from "./federation/mesh.ts";
import { startNatsBridge } from "./gateways/nats-bridge.ts";
import { startOperations } from "./operations/operations.ts";
import type { Service } from "./service.ts";
import { Shutdown } from "./shutdown.ts";

/** What a process has for as long as it lives, whether or not it runs the core. */
export interface CoreSetup extends EngineOptions {
  readonly hubId: string;
  readonly key: KeyObject;
  readonly linkKeys: LinkKeys;
  readonly events: Context["events"];
  readonly policy: Policy;
  readonly reloads: Reloads;
  readonly owner: OwnerFile;
}

/** Open storage, the core, and who may call it. A replica makes a new one each time that it gets the lease. */
export interface RunningCore extends Service {
  readonly context: Context;
  readonly core: Core;
  /** Refuses new calls, and answers those that wait or are under way. */
  drain(): Promise<void>;
  /** Drains, commits, and closes storage. */
  close(): Promise<void>;
}

export interface Term {
  readonly lease?: Lease;
  /** Called before a revocation is answered. */
  onRevoked?(): void;
}

function checkReady(context: Context): void {
  const why = whyNotReady(context);
  if (why) throw new BusError("unavailable", why);
}

/** The events outlive a replica's term. The result removes those who have begun to listen since, such as its audit. */
function listenersFromNow(events: EventEmitter): () => void {
  const earlier = new Set(events.eventNames().flatMap((name) => events.listeners(name)));
  return () => {
    for (const name of events.eventNames()) {
      for (const listener of events.listeners(name))
        if (!earlier.has(listener)) events.off(name, listener as () => void);
    }
  };
}

/** Whatever reads or writes storage starts here, and so runs in one replica at a time. */
export function runCore(setup: CoreSetup, { lease, onRevoked }: Term = {}): Promise<RunningCore> {
  const { config, clock, logger, hubId, key, linkKeys, events, policy, owner, isolated } = setup;
  const { home, limits, retention } = config;
  return Shutdown.unlessStarted(async (shutdown) => {
    const storage = await openStorage({
      home,
      hubId,
      settings: config,
      clock,
      lease,
      warn: (text) => logger.warn(text),
    });
    shutdown.add(() => storage.close());
    shutdown.add(listenersFromNow(events));
    const context = { hubId, storage, clock, limits, retention, zones: config.zones, policy, events };
    const reloads = setup.reloads.scope();
    shutdown.add(() => reloads.stop());

    const mesh = await openMesh(context, config, linkKeys, reloads, logger);
    const verifier = new Verifier(key, config.issuers, clock, (token) => mesh.trust.credentialOf(token));
    const tokens = new Tokens(context, key);
    await tokens.load();
    const ownerToken: Service["ownerToken"] = (current) => soundOwnerToken(current, tokens, verifier);
    await owner.keep({ ownerToken });
    const ownOwnerToken = {
      id: (): string | undefined => owner.current.credential.id,
      async afterRevocation(): Promise<void> {
        await owner.keep({ ownerToken });
        onRevoked?.();
      },
    };

    const core = await startCore(context, async (parts, tasks) => {
      const federation = mesh.start(parts, isolated);
      const operations = startOperations({
        parts,
        tasks,
        config,
        peers: mesh.peers,
        links: federation.handlers,
        isolated,
      });
      const handlers = {
        ...tokenHandlers(parts, tokens, ownOwnerToken),
        ...federation.handlers,
        ...operations.handlers,
      };
      return { handlers, stop: async () => void (await Promise.all([federation.stop(), operations.stop()])) };
    });
    const draining = new Shutdown();
    draining.add(() => core.stop());
    shutdown.add(() => draining.run());
    const bridge = await startNatsBridge(setup, core.doors);
    draining.add(() => bridge?.stop());
    return {
      context,
      core,
      doors: checkedDoors(core.doors, (credential) => tokens.lapse(credential)),
      ownerToken,
      async authenticate(authorization) {
        const credential = await verifier.verify(authorization);
        const lapse = tokens.lapse(credential);
        if (lapse) throw lapse;
        return credential;
      },
      checkReady: async () => checkReady(context),
      drain: () => draining.run(),
      close: () => shutdown.run(),
    };
  });
}
