import { type JetStreamManager, jetstreamManager } from "@nats-io/jetstream";
import { connect, headers } from "@nats-io/transport-node";
import { afterAll, beforeAll } from "vitest";
import { type Broker, startNats } from "../../../../test/brokers/index.ts";

/** A proxied server for the tests of the enclosing block, and the ways in which another program would reach it. */
export function useNats() {
  let broker: Broker;
  beforeAll(async () => {
    broker = await startNats({ proxied: true });
  });
  afterAll(() => broker?.stop());

  async function cli<T>(work: (manager: JetStreamManager) => Promise<T>, { port } = broker) {
    const nats = await connect({ servers: `127.0.0.1:${port}` });
    return work(await jetstreamManager(nats)).finally(() => nats.close());
  }

  function write(hubId: string, text: string, mailbox = "") {
    const header = headers();
    header.set("Mailbox", mailbox);
    return cli((manager) => manager.jetstream().publish(`${hubId}.agent_bus.default`, text, { headers: header }));
  }

  return { broker: () => broker, cli, write };
}
