import type { Handlers } from "@agentbus/core";
import { Backlog } from "./backlog.ts";
import { backupHandler } from "./backup.ts";
import { diagnoseHandler } from "./doctor/diagnose.ts";
import { metricsHandler } from "./metrics.ts";
import { auditConfiguredPeers } from "./peer-audit.ts";
import type { Sources } from "./sources.ts";

export interface Operations {
  readonly handlers: Handlers<"metrics" | "backup" | "diagnose">;
  stop(): Promise<void>;
}

/** The operators' actions that need more than the core. They run where it does, so any replica can be asked. */
export function startOperations(sources: Sources): Operations {
  const { parts, config, peers } = sources;
  const stopping = new AbortController();
  const backlog = new Backlog(parts);
  const stopAuditing = auditConfiguredPeers(parts, peers);
  return {
    handlers: {
      ...metricsHandler(sources, backlog),
      ...backupHandler(parts.context, config, stopping.signal),
      ...diagnoseHandler(sources, backlog),
    },
    async stop() {
      stopping.abort(new Error("the hub is stopping"));
      await stopAuditing();
    },
  };
}
