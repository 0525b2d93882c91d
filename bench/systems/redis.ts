import type { Reader, ReaderOptions, Route } from "@agentbus/client/load";
import { Redis } from "ioredis";
import { startRedis } from "../../test/brokers/index.ts";
import type { System } from "../system.ts";
import { clientVersion } from "./client-version.ts";

type StreamReply = [stream: string, entries: [id: string, fields: [name: string, value: string]][]][];

/** One stream, with a consumer group for each reader. Every reply follows a sync. */
export const redis: System = {
  name: "redis",
  needs: ["redis"],
  async start() {
    const broker = await startRedis({ benchmark: true });
    const connections: Redis[] = [];
    const dial = async (): Promise<Redis> => {
      const connection = new Redis(broker.url, { lazyConnect: true });
      connections.push(connection);
      await connection.connect();
      return connection;
    };
    const version = /redis_version:(\S+)/.exec(await (await dial()).info("server"))?.[1];

    return {
      version: `Redis Streams ${version}, appendfsync always; ${clientVersion("ioredis")}`,
      async openReader(route, options) {
        const connection = await dial();
        await connection.xgroup("CREATE", route.name, options.name, "0", "MKSTREAM");
        return read(connection, route, options);
      },
      async openSender(route) {
        const connection = await dial();
        return { send: (payload) => pipelined(connection).xadd(route.name, "*", "json", JSON.stringify(payload)) };
      },
      async stop() {
        for (const connection of connections.splice(0)) connection.disconnect();
        await broker.stop();
      },
    };
  },
};

/** Sends the commands of one tick in one write. Unlike `enableAutoPipelining`, it does not wait for earlier replies. */
function pipelined(connection: Redis): Redis {
  const socket = connection.stream;
  if (!socket.writableCorked) {
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
  return connection;
}

function read(connection: Redis, route: Route, { name, window, onMessage }: ReaderOptions): Reader {
  let acknowledged: Promise<unknown> = Promise.resolve();
  let untrimmed = 0;
  const loop = async (): Promise<never> => {
    for (;;) {
      const reply = await connection.xreadgroup(
        "GROUP",
        name,
        name,
        "COUNT",
        window,
        "BLOCK",
        0,
        "STREAMS",
        route.name,
        ">",
      );
      const ids = (reply as StreamReply).flatMap(([, entries]) =>
        entries.map(([id, [, json]]) => {
          onMessage(JSON.parse(json));
          return id;
        }),
      );
      // Not awaited, so that it shares a write and a sync with the next read.
      acknowledged = pipelined(connection).xack(route.name, name, ...ids);
      untrimmed += ids.length;
      // Trimming what was read keeps rewrites of the append-only file short, which raises throughput.
      if (route.kind === "mailbox" && untrimmed >= window) {
        untrimmed = 0;
        acknowledged = Promise.all([acknowledged, connection.xtrim(route.name, "MINID", "~", ids.at(-1) as string)]);
      }
    }
  };
  loop().catch((error: Error) => {
    // Closing the connection is how the blocked read ends.
    if (connection.status !== "end") throw error;
  });
  return { acknowledged: () => acknowledged };
}
