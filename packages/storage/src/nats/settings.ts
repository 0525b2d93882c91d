import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const natsSettings = z.strictObject({
  /** `nats://user:password@host:port`, or `tls://`. Commas part the servers of a cluster. */
  url: z.string().optional(),
  tls: tlsSettings.optional(),
  /** A `.creds` file, with a user's JWT and seed. */
  credentials_file: z.string().optional(),
  /** The copies of a new stream: by default three on a cluster, and one on a lone server. */
  replicas: z.int().min(1).max(5).optional(),
});
