import { once } from "node:events";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";

export interface StreamReply {
  call?: unknown;
  ok?: boolean;
  error?: { code: string; message: string };
  feed?: { message?: { payload: unknown }; dropped?: number }[];
}

/** A hub's WebSocket with no SDK in between, for frames that the SDK would never send. It ends with the test. */
export async function openStream(url: string, token: string) {
  const socket = new WebSocket(`${url}/graph/bus/stream`, {
    headers: { authorization: `Bearer ${token}` },
    maxPayload: 0,
  });
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  const replies: StreamReply[] = [];
  socket.on("message", (data) => {
    for (const reply of JSON.parse(String(data))) replies.push(reply);
  });
  const send = (frame: string | Uint8Array | object) =>
    socket.send(typeof frame === "string" || frame instanceof Uint8Array ? frame : JSON.stringify(frame));
  return {
    socket,
    /** Everything that has come so far. */
    replies,
    send,
    /** Resolves once the replies so far are `enough`, and rejects if the stream closes first. */
    until: (enough: (all: StreamReply[]) => boolean) =>
      new Promise<void>((resolve, reject) => {
        const look = () => enough(replies) && resolve();
        socket.on("message", look).once("close", () => reject(new Error("the stream closed")));
        look();
      }),
    /** Sends a frame, and gives the next reply. */
    async ask(frame: string | Uint8Array | object) {
      const next = replies.length;
      send(frame);
      await once(socket, "message");
      return replies[next] as StreamReply;
    },
  };
}
