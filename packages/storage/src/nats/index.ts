import type { OpenBrokerLog } from "../backend.ts";
import { StreamLog } from "../stream/stream-log.ts";
import { connectStream } from "./nats-stream.ts";
import { NatsServer } from "./server.ts";

export const openLog: OpenBrokerLog = async (context) => {
  const server = new NatsServer(context.settings.nats);
  const { name, secrets } = server;
  return StreamLog.open({ backend: "nats", name, secrets, connect: () => connectStream(server, context) }, context);
};
