import { isLoopback } from "@agentbus/protocol";
import type { Settings } from "./schema.ts";

export function cleartextRisk({ tls, host, public_url }: Settings): { message: string; fix: string } | undefined {
  if (tls || isLoopback(host) || public_url?.startsWith("https:")) return undefined;
  const message = `listening on ${host} without TLS, so tokens cross the network in the clear`;
  return { message, fix: "set tls.cert and tls.key" };
}
