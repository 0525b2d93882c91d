import { fork } from "node:child_process";
import { once } from "node:events";
import { payloadMaker } from "@agentbus/client/load";
import { PATHS } from "@agentbus/protocol";
import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  PROTOCOL_VERSION_META_KEY,
} from "@modelcontextprotocol/server";
import { Pool } from "undici";
import { startBenchHub } from "../hub.ts";
import type { Contender, Row } from "../row.ts";
import { clientVersion } from "../systems/client-version.ts";

const CONNECTIONS = 64;
const REVISION = "2026-07-28";
/** Keeps a run's unread mail under the limit of a mailbox. */
const READERS = 16;

const _meta = {
  [PROTOCOL_VERSION_META_KEY]: REVISION,
  [CLIENT_INFO_META_KEY]: { name: "bench", version: "1" },
  [CLIENT_CAPABILITIES_META_KEY]: {},
};

/** Calls `bus_send` on every connection, one call at a time. The SDK's client would be the slowest part. */
async function keepCalling(
  url: string,
  token: string,
  payloadBytes: number,
  seconds: number,
): Promise<{ calls: number; rate: number }> {
  const pool = new Pool(url, { connections: CONNECTIONS });
  const payload = payloadMaker(payloadBytes);
  const headers = {
    authorization: `Bearer ${token}`,
    accept: "application/json, text/event-stream",
    "content-type": "application/json",
    "mcp-protocol-version": REVISION,
    "mcp-method": "tools/call",
    "mcp-name": "bus_send",
  };
  const start = performance.now();
  let calls = 0;
  const lane = async (): Promise<void> => {
    while (performance.now() - start < seconds * 1000) {
      const id = calls++;
      const params = { name: "bus_send", arguments: { to: `reader-${id % READERS}`, payload: payload(id) }, _meta };
      const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
      const text = await (await pool.request({ path: PATHS.mcp, method: "POST", headers, body })).body.text();
      if (!text.includes('"content":[') || text.includes('"isError":true')) throw new Error(text);
    }
  };
  await Promise.all(Array.from({ length: CONNECTIONS }, lane));
  const rate = (calls * 1000) / (performance.now() - start);
  await pool.close();
  return { calls, rate };
}

const agentbus: Contender = {
  name: "agentbus-mcp",
  needs: [],
  async prepare({ payloadBytes }) {
    const hub = await startBenchHub();
    const token = await hub.token("sender");
    const readers = await Promise.all(Array.from({ length: READERS }, (_, index) => hub.connect(`reader-${index}`)));
    return {
      version: hub.version,
      async run(seconds) {
        const { calls, rate } = await keepCalling(hub.process.url, token, payloadBytes, seconds);
        let stored = 0;
        for (const reader of readers) {
          for (
            let batch = await reader.receive();
            batch.messages.length > 0;
            batch = await reader.receive({ since: batch.cursor })
          ) {
            stored += batch.messages.length;
          }
        }
        if (stored !== calls) throw new Error(`${calls} calls stored ${stored} messages`);
        return { rate };
      },
      stop: hub.stop,
    };
  },
};

const emptyTools: Contender = {
  name: "sdk-empty-tools",
  needs: [],
  async prepare({ payloadBytes }) {
    const server = fork(new URL("../systems/empty-mcp-server.ts", import.meta.url));
    const [url] = await once(server, "message");
    return {
      version: clientVersion("@modelcontextprotocol/server"),
      run: async (seconds) => ({ rate: (await keepCalling(url, "none", payloadBytes, seconds)).rate }),
      stop: async () => server.disconnect(),
    };
  },
};

export const mcpSend: Row = {
  name: "mcp-send",
  shape: `${CONNECTIONS} connections, each calling bus_send over HTTP and waiting for its result`,
  metrics: { rate: { unit: "calls/s", better: "higher" } },
  contenders: [agentbus, emptyTools],
  targets: [{ subject: agentbus.name, metric: "rate", against: [emptyTools.name], floor: 0.8, goal: 2 }],
};
