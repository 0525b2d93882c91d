import type { Message } from "amqplib";
import type { BrokerContext } from "../backend.ts";

const EPOCH_KEY = "log/rabbitmq/epoch";
const DIGITS = 9;
const SERIAL = /^[0-9a-z]{9}-[0-9a-z]{9}$/;

const digits = (value: number): string => value.toString(36).padStart(DIGITS, "0");

/** Gives the next serial. Serials sort as text in the order in which they were given, across restarts too. */
export type NextSerial = () => string;

/** RabbitMQ has no positions, so each message carries a serial as its `message_id`. */
export async function startSequence({ state, clock }: BrokerContext): Promise<NextSerial> {
  const [last] = await state.get([EPOCH_KEY]);
  // The stored epoch covers a clock that went back, and the clock covers a state store that was restored.
  const epoch = Math.max(Number(last ?? 0) + 1, Math.floor(clock.now()));
  await state.write([{ key: EPOCH_KEY, value: String(epoch) }]);
  const prefix = `${digits(epoch)}-`;
  let count = 0;
  return () => prefix + digits(count++);
}

export function serialOf({ properties: { messageId } }: Message): string | undefined {
  return SERIAL.test(messageId) ? messageId : undefined;
}
