import type { KeyObject } from "node:crypto";
import type { SiteOptions } from "@agentbus/storage";
import type { EngineOptions } from "../engine.ts";
import { keyIdOf } from "./secret.ts";

export function siteOptions({ config, clock, logger }: EngineOptions, hubId: string, key: KeyObject): SiteOptions {
  const warn = (text: string): void => logger.warn(text);
  return {
    home: config.home,
    hubId,
    settings: config,
    clock,
    warn,
    keyId: keyIdOf(key),
    leaseMs: config.replicas.lease,
  };
}
