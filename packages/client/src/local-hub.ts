import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import {
  BusError,
  HOME_FILES,
  isLoopback,
  type LocalAddress,
  type LocalProof,
  proofText,
  SECOND,
} from "@agentbus/protocol";
import { httpRequest } from "./http-request.ts";
import type { Endpoint } from "./transport.ts";

export type Environment = Readonly<Record<string, string | undefined>>;

export interface LocalHub extends Endpoint {
  /** The owner token. */
  token: string;
  pid: number;
}

const PROOF_TIMEOUT_MS = 10 * SECOND;

export function homeFolder(env: Environment = process.env): string {
  const home = env.AGENT_BUS_HOME?.trim();
  // Config files of MCP hosts and service managers pass `~` on as it is.
  return home ? resolve(home.replace(/^~(?=$|[/\\])/, homedir())) : join(homedir(), ".agentbus");
}

function readHomeFile(home: string, file: string): string | undefined {
  try {
    return readFileSync(join(home, file), "utf8").trim();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return undefined;
    throw error;
  }
}

export function readLocalAddress(home: string): LocalAddress | undefined {
  const text = readHomeFile(home, HOME_FILES.address);
  return text ? JSON.parse(text) : undefined;
}

export function sameHub(left: string, right: string): boolean {
  const place = (text: string): string => {
    const { protocol, hostname, port } = new URL(text);
    return `${protocol}//${isLoopback(hostname) ? "localhost" : hostname}:${port}`;
  };
  return place(left) === place(right);
}

/** How to reach the address in a home. Its certificate is trusted as the very one, whatever names it has. */
function localEndpoint({ url, certificate }: LocalAddress, token: string): Endpoint {
  const tls = { ca: certificate ?? "", allowPartialTrustChain: true, checkServerIdentity: () => undefined };
  return { url, token, tls: certificate ? tls : undefined };
}

/**
 * The hub that runs on `home`, if one does. A killed hub leaves its address behind and anything may have taken the port
 * since, so whatever answers must prove that it knows the owner token before it is shown that token.
 */
export async function findLocalHub(home: string): Promise<LocalHub | undefined> {
  const address = readLocalAddress(home);
  const token = readHomeFile(home, HOME_FILES.ownerToken);
  if (!address || !token) return undefined;
  const endpoint = localEndpoint(address, token);
  const { createHmac, randomUUID } = process.getBuiltinModule("node:crypto");
  const nonce = randomUUID();
  try {
    const request = { path: `/healthz?prove=${nonce}`, timeoutMs: PROOF_TIMEOUT_MS };
    const { proof, pid }: LocalProof = JSON.parse((await httpRequest({ ...endpoint, token: undefined }, request)).text);
    const expected = createHmac("sha256", token)
      .update(proofText(nonce, address.url, pid))
      .digest("hex");
    return proof === expected ? { ...endpoint, pid } : undefined;
  } catch {
    return undefined;
  }
}

export class NoLocalHub extends BusError {
  constructor(home: string) {
    super(
      "unavailable",
      `no hub is running on ${home}: start one with \`agentbus serve\`, or set AGENT_BUS_URL and AGENT_BUS_TOKEN`,
    );
  }
}
