import { type ConfirmChannel, connect } from "amqplib";
import { expect, vi } from "vitest";
import type { RabbitMqBroker } from "../../../../test/brokers/index.ts";
import type { Mailbox } from "../../src/index.ts";
import type { Fixture, Subject } from "../conformance/fixture.ts";

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const recovered = (fixture: Fixture) =>
  vi.waitFor(() => expect(fixture.log.outage).toBeUndefined(), { timeout: 50_000 });

/** For mailboxes with plain names. */
export function queueOf({ hubId }: { hubId: string }, { tenant, kind, name }: Mailbox) {
  if (kind === "dead") return `${hubId}.bus.dlq.${tenant}`;
  return `${hubId}.bus.${kind === "direct" ? "inbox" : kind}.${tenant}.${name}`;
}

/** Does something at the broker as another program would, past any fault proxy. */
export async function atBroker<T>(broker: RabbitMqBroker, work: (channel: ConfirmChannel) => Promise<T>) {
  const connection = await connect(`amqp://127.0.0.1:${broker.port}`, { noDelay: true });
  try {
    const channel = await connection.createConfirmChannel();
    const result = await work(channel.on("error", () => {}));
    await channel.waitForConfirms();
    await channel.close();
    return result;
  } finally {
    await connection.close();
  }
}

export function rabbitSubject(broker: () => RabbitMqBroker, rabbitmq: object = {}, more: object = {}) {
  return {
    settings: () => ({ rabbitmq: { url: broker().url, ...rabbitmq }, ...more }),
    async writeGarbage(fixture, target, garbage) {
      await atBroker(broker(), async (channel) =>
        channel.sendToQueue(queueOf(fixture, target), Buffer.from(garbage), { persistent: true }),
      );
    },
    async killBroker() {
      await broker().kill();
      return () => broker().restart();
    },
  } satisfies Subject;
}
