export { Bridge, type BridgeOptions } from "./bridge.ts";
export type { ConfigFile } from "./connect/config-file.ts";
export { inspectHosts } from "./connect/inspect.ts";
export { type Place, planSettings } from "./connect/plan.ts";
export { HOST_NAMES, HOSTS, type HostName, hostNamed } from "./host-table.ts";
export { DEFAULT_MAX_CHAIN } from "./loop-guard.ts";
export { HOOKS_WORK } from "./processes.ts";
export { savedToken, saveToken } from "./saved-tokens.ts";
