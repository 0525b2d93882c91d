import { SECOND } from "@agentbus/protocol";
import type { Message } from "amqplib";
import { CALL_DEADLINE, withDeadline } from "../broker/health.ts";
import type { Session } from "./session.ts";

const PREFETCH = 128;

interface Scan {
  readonly stream: string;
  readonly offset: number;
  /** Returns true to end the scan. */
  visit(message: Message, offset: number): boolean;
  /** Runs once the consumer is attached. */
  whenAttached?(): Promise<void>;
}

/** Reads a stream from an offset, on a channel that is closed again before this resolves. */
export async function scanStream(session: Session, { stream, offset, visit, whenAttached }: Scan): Promise<void> {
  const channel = await session.openChannel();
  let timer: NodeJS.Timeout | undefined;
  let [seen, ended] = [0, false];
  try {
    await new Promise<void>((resolve, reject) => {
      timer = setTimeout(
        () => reject(new Error(`nothing from ${stream} in ${CALL_DEADLINE / SECOND} s`)),
        CALL_DEADLINE,
      );
      channel.on("error", reject).on("close", () => reject(new Error(`the channel that reads ${stream} was closed`)));
      const onMessage = (message: Message | null): void => {
        if (ended) return;
        if (!message) {
          reject(new Error(`${stream} was deleted`));
          return;
        }
        timer?.refresh();
        ended = visit(message, Number(message.properties.headers?.["x-stream-offset"]));
        if (ended) resolve();
        // A stream's ack removes nothing. It only asks for more.
        else if (++seen % (PREFETCH / 2) === 0) channel.ack(message, true);
      };
      const from = { arguments: { "x-stream-offset": { "!": "long", value: offset } } };
      Promise.all([channel.prefetch(PREFETCH), channel.consume(stream, onMessage, from)])
        .then(whenAttached)
        .catch(reject);
    });
  } finally {
    ended = true;
    clearTimeout(timer);
    await withDeadline(channel.close(), SECOND).catch(() => {});
  }
}
