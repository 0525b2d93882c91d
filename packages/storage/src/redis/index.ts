import type { OpenBrokerLog } from "../backend.ts";
import { BROKERS } from "../resolver.ts";
import { StreamLog } from "../stream/stream-log.ts";
import { connectStream } from "./redis-stream.ts";
import { RedisServer } from "./server.ts";

export const openLog: OpenBrokerLog = async (context) => {
  const { url = "", tls } = context.settings.redis;
  const server = new RedisServer(url, BROKERS.redis.variable, tls);
  const { name, secrets } = server;
  return StreamLog.open({ backend: "redis", name, secrets, connect: () => connectStream(server, context) }, context);
};
