import { AgentBus, type ClientOptions, type Decode, decodeExact, encodeExact, type Transport } from "@agentbus/client";
import type { Caller, Doors } from "@agentbus/core";
import { type FeedItem, type Message, parseKeepingRaw, type Reply, stringify } from "@agentbus/protocol";

/** Calls pass as JSON text here too, so they meet the same checks and give the same values as over the network. */
function inProcessTransport(doors: Doors, caller: Caller, decode: Decode): Transport {
  const asReceived = (input: object): object => parseKeepingRaw(encodeExact(input)) as object;
  return {
    async call(action, input, signal) {
      const reply = await doors.call(caller, action, asReceived(input), signal);
      signal?.throwIfAborted();
      return decode(stringify(reply)) as Reply;
    },
    async listen(input, signal) {
      const feed = await doors.listen(caller, asReceived(input), signal);
      return (async function* (): AsyncGenerator<FeedItem<Message>> {
        for await (const batch of feed) yield* decode(stringify(batch)) as FeedItem<Message>[];
      })();
    },
    async close() {},
  };
}

/** The SDK inside the hub, for MCP and the gateways. It does not retry: its own caller does. */
export function inProcessClient(
  doors: Doors,
  caller: Caller,
  { rawPayloads = false, ...options }: ClientOptions & { rawPayloads?: boolean } = {},
): AgentBus {
  return new AgentBus(inProcessTransport(doors, caller, rawPayloads ? parseKeepingRaw : decodeExact), {
    retryMs: 0,
    ...options,
  });
}
