export { type Federation, startFederation } from "./federation.ts";
export { HUB_CAPABILITY, type HubIdentity, readHubCard } from "./hub-card.ts";
export { fingerprint, publicKeyText } from "./keys.ts";
export { faultIn, type Peer, peerFrom } from "./peer.ts";
export { Peers } from "./peers.ts";
export { Trust } from "./trust.ts";
