import type { OpenBrokerLog } from "../backend.ts";
import { RabbitMqLog } from "./rabbitmq-log.ts";
import { startSequence } from "./sequence.ts";

export const openLog: OpenBrokerLog = async (context) => {
  const log = new RabbitMqLog(context, await startSequence(context));
  await log.open();
  return log;
};
