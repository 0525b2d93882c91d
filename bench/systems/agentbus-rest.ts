import type { LoadClient } from "@agentbus/client/load";
import { PATHS, timeOrderedId } from "@agentbus/protocol";
import { Pool } from "undici";
import { startBenchHub } from "../hub.ts";
import type { System } from "../system.ts";
import { hubDriver } from "./agentbus.ts";

/** Keep-alive HTTP with no SDK. A reader's second connection carries only the ack that ends a run. */
export function restClient(url: string, token: string): LoadClient {
  const pool = new Pool(url, { connections: 2 });
  const headers = { authorization: `Bearer ${token}` };
  const post = (call: object): Promise<never> =>
    new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      pool.dispatch(
        { path: PATHS.bus, method: "POST", headers, body: JSON.stringify(call) },
        {
          onRequestStart: () => {},
          onResponseData: (_, chunk) => void chunks.push(chunk),
          onResponseError: (_, error) => reject(error),
          onResponseEnd: () => {
            const reply = JSON.parse(Buffer.concat(chunks).toString());
            if (reply.ok) resolve(reply as never);
            else reject(new Error(reply.error.message));
          },
        },
      );
    });
  return {
    send: (input) => post({ action: "send", idempotency_key: timeOrderedId(Date.now()), ...input }),
    receive: (input) => post({ action: "receive", ...input }),
    ack: (input) => post({ action: "ack", ...input }),
    subscribe: (input) => post({ action: "subscribe", ...input }),
  };
}

export const agentbusRest: System = {
  name: "agentbus-rest",
  needs: [],
  async start() {
    const hub = await startBenchHub();
    return hubDriver({ ...hub, connect: async (name) => restClient(hub.process.url, await hub.token(name)) });
  },
};
