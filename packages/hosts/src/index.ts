export { Bridge, type BridgeOptions } from "./bridge.ts";
export { HOST_NAMES, type HostName } from "./host-table.ts";
export { DEFAULT_MAX_CHAIN } from "./loop-guard.ts";
