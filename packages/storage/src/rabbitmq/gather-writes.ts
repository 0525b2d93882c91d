import type { Duplex } from "node:stream";
import type { ChannelModel } from "amqplib";

/** amqplib makes a system call for each message. This sends what it writes in one tick together. */
export function gatherWrites({ connection }: ChannelModel): void {
  const socket = (connection as unknown as { stream: Duplex }).stream;
  const write = socket.write.bind(socket);
  const uncork = (): void => socket.uncork();
  socket.write = (frames: Buffer): boolean => {
    if (!socket.writableCorked) {
      socket.cork();
      process.nextTick(uncork);
    }
    return write(frames);
  };
}
