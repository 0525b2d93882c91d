import { readFileSync } from "node:fs";
import { z } from "zod";

/** PEM files for a TLS client: a private authority to trust, and a certificate to show. */
export const tlsSettings = z.strictObject({
  ca: z.string().optional(),
  cert: z.string().optional(),
  key: z.string().optional(),
});

export type TlsSettings = z.output<typeof tlsSettings>;

export function readTlsFiles(files: TlsSettings = {}): { ca?: string; cert?: string; key?: string } {
  return Object.fromEntries(Object.entries(files).map(([part, path]) => [part, readFileSync(path, "utf8")]));
}
