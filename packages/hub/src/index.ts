export { HomeInUse, resolveBackend } from "@agentbus/storage";
export { type Config, type ConfigSources, loadConfig, VARIABLES } from "./config/load.ts";
export { ConfigError } from "./config/yaml-file.ts";
export { type Engine, type EngineOptions, openEngine } from "./engine.ts";
export { fingerprint, ownIdentity, readHubCard } from "./federation/linking.ts";
export { type Hub, startHub } from "./hub.ts";
export { inProcessClient } from "./in-process.ts";
export { createLogger } from "./logging.ts";
export { migrateHome, moveHomeState } from "./migrate-home.ts";
