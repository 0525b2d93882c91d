// The load driver that `agentbus bench` and the project's own benchmarks share.
export type { Driver, Reader, ReaderOptions, Route, Sender } from "./driver.ts";
export { Ledger } from "./ledger.ts";
export { indexOf, MIN_PAYLOAD_BYTES, type Payload, payloadMaker } from "./payload.ts";
export { type LoadClient, sdkDriver } from "./sdk-driver.ts";
export { flood, openTraffic, type Shape, type Traffic } from "./traffic.ts";
