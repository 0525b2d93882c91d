import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { BusError, isLoopback, matchesGlob, PATHS, quote } from "@agentbus/protocol";
import type { Settings } from "../config/schema.ts";

const withoutPort = (host: string): string => host.toLowerCase().replace(/:\d*$/, "");

/**
 * Keeps out web pages: one that points its own name at this machine (the Host check) and one that calls from another
 * site (the Origin check). The result throws a `BusError` for a request that must not go on.
 */
export function siteGuard({ host, public_url, allowed_hosts }: Settings): (request: IncomingMessage) => void {
  const publicUrl = public_url === undefined ? undefined : new URL(public_url);
  const names = [host, publicUrl?.hostname ?? host, ...allowed_hosts.map(withoutPort)];
  if (!isLoopback(host)) names.push(hostname().toLowerCase());
  // An address cannot be rebound, so a page that reaches the hub by one has the hub as its origin.
  const isAllowed = (name: string): boolean =>
    isLoopback(name) || isIP(name.replace(/^\[|\]$/g, "")) !== 0 || names.some((glob) => matchesGlob(glob, name));
  let lastAllowed: string | undefined;

  return ({ url, headers: { host: asked = "", origin } }) => {
    if (asked !== lastAllowed && !isAllowed(withoutPort(asked))) {
      throw new BusError(
        "forbidden",
        `this hub does not answer to the host ${quote(asked)}: add it to allowed_hosts in its config`,
      );
    }
    lastAllowed = asked;
    if (origin === undefined || origin === publicUrl?.origin) return;
    // `agentbus console` signs in from a local file, which has no origin. That route only hands a token back.
    if (origin === "null" && url === PATHS.consoleSignIn) return;
    if (!URL.canParse(origin) || new URL(origin).host !== asked.toLowerCase()) {
      throw new BusError(
        "forbidden",
        `pages from ${quote(origin)} may not call this hub: if that is its own address, set public_url`,
      );
    }
  };
}
