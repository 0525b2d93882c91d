import { errorMessage, MIB } from "@agentbus/protocol";
import type { ChainableCommander, Redis } from "ioredis";
import type { BrokerContext } from "../backend.ts";
import { checkInstallation } from "../broker/start-checks.ts";
import { type Location, type StreamConnection, StreamFull, type StreamItem } from "../stream/connection.ts";
import { hubKey } from "./keys.ts";
import type { RedisServer } from "./server.ts";

/** Redis's default `proto-max-bulk-len`. */
const MAX_BYTES = 512 * MIB;
const PAGE = 32;

/** The value of `name` in a reply that alternates names and values. */
function field<T>(pairs: readonly T[], name: string): T | undefined {
  return pairs.find((_, index) => index % 2 === 1 && String(pairs[index - 1]) === name);
}

function itemOf([id, fields]: [Buffer, Buffer[]]): StreamItem {
  const bytes = field(fields, "records") ?? Buffer.from(fields.join(" "));
  return { location: String(id), bytes, mailbox: field(fields, "mailbox")?.toString() };
}

/** The replies of a transaction, or its first error. */
async function execute(transaction: ChainableCommander): Promise<unknown[]> {
  const outcomes = await transaction.exec().catch((error: Error & { previousErrors?: Error[] }) => {
    const cause = error.previousErrors?.[0] ?? error;
    throw cause.message.includes("OOM ") ? new StreamFull(errorMessage(cause)) : cause;
  });
  return (outcomes ?? []).map(([error, reply]) => {
    if (error) throw error;
    return reply;
  });
}

/** Claims the hub's keys, and gives the stream's last id. It writes only what is missing, which a full Redis refuses. */
async function prepare(client: Redis, key: string, server: RedisServer, context: BrokerContext): Promise<Location> {
  const owner = hubKey(context.hubId, "installation");
  if (!(await client.exists(owner))) await client.set(owner, context.installation, "NX");
  checkInstallation(context, server.name, (await client.get(owner)) ?? "", `the keys ${owner} and ${key}`);
  if (!(await client.exists(key))) {
    // Only a consumer group can create a stream without giving out an id.
    await execute(client.multi().xgroup("CREATE", key, "start", "$", "MKSTREAM").xgroup("DESTROY", key, "start"));
  }
  return String(field((await client.xinfo("STREAM", key)) as unknown[], "last-generated-id"));
}

export async function connectStream(server: RedisServer, context: BrokerContext): Promise<StreamConnection> {
  const key = hubKey(context.hubId, "log");
  const { client, durability, lost } = await server.connect(context);
  const end = await prepare(client, key, server, context).catch((error) => {
    client.disconnect();
    throw error;
  });
  return {
    durability,
    lost,
    end,
    maxBytes: MAX_BYTES,
    async append(items, tip) {
      const transaction = client.multi().xrange(key, `(${tip}`, "+", "COUNT", 1);
      for (const { tenant, bytes } of items)
        transaction.xadd(key, "NOMKSTREAM", "*", "tenant", tenant, "records", bytes);
      const [between, ...locations] = (await execute(transaction)) as [unknown[], ...(Location | null)[]];
      if (locations.includes(null)) throw new Error(`the key ${key} was deleted`);
      return between.length === 0 ? (locations as Location[]) : undefined;
    },
    after: async (location) => (await client.xrangeBuffer(key, `(${location}`, "+", "COUNT", PAGE)).map(itemOf),
    get: async (location) => (await client.xrangeBuffer(key, location, location)).map(itemOf)[0]?.bytes,
    remove: async (locations) => void (await client.xdel(key, ...locations)),
    close: async () => client.disconnect(),
  };
}
