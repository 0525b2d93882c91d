import { Redis } from "ioredis";
import { afterAll, beforeAll } from "vitest";
import { type Broker, startRedis } from "../../../../test/brokers/index.ts";

export const key = (hubId: string) => `${hubId}:agent_bus:log`;

/** A proxied server for the tests of the enclosing block, and the ways in which another program would reach it. */
export function useRedis() {
  let broker: Broker;
  beforeAll(async () => {
    broker = await startRedis({ proxied: true });
  });
  afterAll(() => broker?.stop());

  async function cli(command: string, ...values: (string | number)[]) {
    const client = new Redis(broker.port, "127.0.0.1");
    return client.call(command, ...values).finally(() => client.disconnect());
  }

  const write = (hubId: string, text: string, mailbox = "") =>
    cli("XADD", key(hubId), "*", "mailbox", mailbox, "records", text);

  return { broker: () => broker, cli, write };
}
