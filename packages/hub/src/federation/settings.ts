import { faultIn, type Peer, peerFrom } from "@agentbus/federation";
import { errorMessage, quote } from "@agentbus/protocol";
import { peerSettings } from "@agentbus/protocol/actions";
import { readTlsFiles, tlsSettings } from "@agentbus/storage";
import { z } from "zod";

const peer = peerSettings.extend({ tls: tlsSettings.optional() }).transform(({ tls, ...settings }, context): Peer => {
  const refuse = (key: string, message: string): never => {
    context.issues.push({ code: "custom", path: [key], message, input: settings });
    return z.NEVER;
  };
  let files: ReturnType<typeof readTlsFiles>;
  try {
    files = readTlsFiles(tls);
  } catch (error) {
    return refuse("tls", `cannot read a PEM file (${errorMessage(error)}): give its path from the YAML file's folder`);
  }
  const { ca = settings.ca, ...client } = files;
  const result = peerFrom({ ...settings, ca }, { client, source: "config" });
  const fault = faultIn(result);
  return fault ? refuse(fault.key === "ca" && files.ca !== undefined ? "tls" : fault.key, fault.message) : result;
});

/** The `peers` of the YAML file. */
export const peersSettings = z.array(peer).check(({ value: peers, issues }) => {
  const index = peers.findIndex(({ id }, at) => peers.findIndex((other) => other.id === id) < at);
  if (index < 0 || issues.length > 0) return;
  const message = `${quote(peers[index]?.id)} is listed twice: keep one entry for each peer`;
  issues.push({ code: "custom", path: [index, "id"], message, input: peers });
});
