import type { OpenBrokerLog } from "../backend.ts";
import { BROKERS } from "../resolver.ts";
import { StreamLog } from "../stream/stream-log.ts";
import { connectStream } from "./redis-stream.ts";
import { RedisServer } from "./server.ts";

export const openLog: OpenBrokerLog = async (context) => {
  const server = new RedisServer(context.settings.redis, BROKERS.redis.variable);
  const { name, secrets } = server;
  return StreamLog.open({ backend: "redis", name, secrets, connect: () => connectStream(server, context) }, context);
};
