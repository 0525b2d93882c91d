import { LONG_POLL_MS } from "@agentbus/protocol";
import type { AgentBus } from "../agent-bus.ts";
import { takeMessages } from "../messages.ts";
import type { Driver, Reader, ReaderOptions } from "./driver.ts";
import type { Payload } from "./payload.ts";

/** What a load uses of a client. */
export type LoadClient = Pick<AgentBus, "send" | "receive" | "ack" | "subscribe">;

/** Drives a hub. A reader goes on until its client is closed, which `onReadFailure` also hears of. */
export function sdkDriver(
  connect: (name: string) => Promise<LoadClient>,
  onReadFailure: (error: unknown) => void,
): Driver {
  function read(client: LoadClient, { window, onMessage }: ReaderOptions): Reader {
    let cursor = "";
    // A function of its own, so that the last batch is garbage while the next is awaited.
    const readBatch = async (): Promise<void> => {
      const batch = await client.receive({ since: cursor, wait_ms: LONG_POLL_MS, limit: window });
      cursor = batch.cursor;
      for (const { payload } of takeMessages(batch)) onMessage(payload as Payload);
    };
    const loop = async (): Promise<never> => {
      for (;;) await readBatch();
    };
    loop().catch(onReadFailure);
    return { acknowledged: () => client.ack({ cursor }) };
  }

  return {
    async openReader(route, options) {
      const client = await connect(options.name);
      await (route.kind === "topic" ? client.subscribe({ topic: route.name }) : client.receive());
      return read(client, options);
    },
    async openSender({ kind, name: target }, name) {
      const client = await connect(name);
      return {
        send: (payload) => client.send(kind === "topic" ? { topic: target, payload } : { to: target, payload }),
      };
    },
  };
}
