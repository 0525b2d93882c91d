import { once } from "node:events";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { RelayResult } from "@agentbus/protocol/actions";
import { onTestFinished } from "vitest";

function forward(url: string, { url: path, method, headers }: IncomingMessage, body: Buffer) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    // A connection of its own, so that a hub which is down refuses it, and is known not to have seen the batch.
    request(url + path, { method, headers, agent: false }, resolve)
      .on("error", reject)
      .end(body);
  });
}

/**
 * Stands between a hub and its peers, and counts for each message the tries that the hub left in doubt: it answered
 * `retry`, failed the whole batch, or died. It hears every answer, so one that a link then loses is no doubt.
 */
export async function watchRelays(hubUrl: string) {
  const doubts = new Map<string, number>();
  const server = createServer(async (incoming, outgoing) => {
    let inDoubt: { msg_group: string }[] = [];
    try {
      const body = await buffer(incoming);
      inDoubt = JSON.parse(String(body) || "{}").messages ?? [];
      const answer = await forward(hubUrl, incoming, body);
      const text = await buffer(answer);
      const results: RelayResult[] | undefined = JSON.parse(String(text)).results;
      if (results) inDoubt = results.filter(({ status }) => status === "retry");
      outgoing.writeHead(answer.statusCode as number, { "content-type": "application/json" }).end(text);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "ECONNREFUSED") inDoubt = [];
      outgoing.destroy();
    }
    for (const { msg_group } of inDoubt) doubts.set(msg_group, (doubts.get(msg_group) ?? 0) + 1);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    relayDoubts: (msgGroup: string) => doubts.get(msgGroup) ?? 0,
  };
}
