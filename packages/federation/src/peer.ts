import { X509Certificate } from "node:crypto";
import { DEFAULT_TENANT, isLoopback, patternCovers, quote } from "@agentbus/protocol";
import type { PeerSettings } from "@agentbus/protocol/actions";

type Defaults = Required<Pick<PeerSettings, "export" | "import" | "tenants" | "transit" | "reaches">>;

const DEFAULTS: Defaults = { export: [">"], import: [">"], tenants: [DEFAULT_TENANT], transit: false, reaches: [] };

/** A linked hub, and the terms of the link at this end. */
export interface Peer extends Omit<PeerSettings, keyof Defaults>, Defaults {
  readonly source: "config" | "registered";
  /** PEM text to show to a proxy in front of the peer that asks for a client certificate. */
  readonly client?: { readonly cert?: string; readonly key?: string };
}

/** A peer from its settings. What they leave out comes from `base`, and else from the defaults. */
export function peerFrom(settings: PeerSettings, base: Partial<Peer> & Pick<Peer, "source">): Peer {
  const given = Object.fromEntries(Object.entries(settings).filter(([, value]) => value !== undefined));
  const peer = { ...DEFAULTS, ...base, ...given, id: settings.id, key: settings.key };
  return { ...peer, tenants: [...new Set(peer.tenants)] };
}

/** What it takes to dial a hub. */
export type PeerAddress = Pick<Peer, "ca" | "client" | "timeout"> & { readonly url: string };

type Terms = Partial<Pick<Peer, "url" | "allow_http" | "ca" | "transit" | "reaches">>;

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}

/** The setting that makes a link unsafe or useless, if there is one. */
export function faultIn({
  url,
  allow_http,
  ca,
  transit,
  reaches,
}: Terms): { key: keyof Terms; message: string } | undefined {
  if (url?.startsWith("http:") && !allow_http && !isLoopback(new URL(url).hostname)) {
    const message = `${quote(url)} would carry messages in the clear: use https://, or set allow_http (--allow-http) on a network that you trust`;
    return { key: "url", message };
  }
  if (ca !== undefined && !isCertificate(ca)) {
    return { key: "ca", message: "the authority is not a PEM certificate: give one that has a BEGIN CERTIFICATE line" };
  }
  if (reaches?.length && !transit) {
    return { key: "reaches", message: "only a transit link reaches other hubs: set transit, or leave reaches out" };
  }
  return undefined;
}

export function covers(patterns: readonly string[], topic: string): boolean {
  return patterns.some((pattern) => patternCovers(pattern, topic));
}
