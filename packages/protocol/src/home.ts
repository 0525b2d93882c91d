/** The files in a hub's home that the programs on its machine read. */
export const HOME_FILES = { ownerToken: "owner.token", address: "hub.json", log: "hub.log" } as const;

/** What a running hub keeps in its address file. */
export interface LocalAddress {
  url: string;
  /** Its TLS certificate, which need not name the loopback address. */
  certificate?: string;
}

/** What `GET /healthz?prove=NONCE` adds, so that a local program can tell its home's hub from whatever took its port. */
export interface LocalProof {
  /** HMAC-SHA256 of `proofText`, keyed with the owner token, in hex. */
  proof: string;
  pid: number;
}

export function proofText(nonce: string, url: string, pid: number): string {
  return `${nonce} ${url} ${pid}`;
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127(\.\d{1,3}){3}|\[::1\]|::1)$/i.test(hostname);
}
