import { KIB } from "@agentbus/protocol";
import type { WebSocket } from "ws";

// A frame is a line with a JSON array of heads, and then the texts of those messages, end to end. The heads give the
// texts' lengths, so users' JSON is neither escaped nor parsed on the way, and cannot be mistaken for a head.

const FRAME_CHARACTERS = 256 * KIB;

/** Messages between two replicas, in order. Those of one tick share a frame. */
export class Channel<Outgoing, Incoming> {
  #heads: [Outgoing, ...number[]][] = [];
  #texts = "";

  constructor(
    readonly socket: WebSocket,
    receive: (head: Incoming, texts: string[]) => void,
  ) {
    socket.on("error", () => socket.terminate());
    socket.on("message", (data) => {
      const frame = data.toString();
      let at = frame.indexOf("\n") + 1;
      const take = (length: number): string => {
        at += length;
        return frame.slice(at - length, at);
      };
      for (const [head, ...lengths] of JSON.parse(frame.slice(0, at)) as [Incoming, ...number[]][]) {
        receive(head, lengths.map(take));
      }
    });
  }

  send(head: Outgoing, texts: readonly string[] = []): void {
    const entry: [Outgoing, ...number[]] = [head];
    for (const text of texts) {
      entry.push(text.length);
      this.#texts += text;
    }
    if (this.#heads.push(entry) === 1) process.nextTick(this.flush);
    if (this.#texts.length >= FRAME_CHARACTERS) this.flush();
  }

  readonly flush = (): void => {
    if (this.#heads.length === 0) return;
    this.socket.send(`${JSON.stringify(this.#heads)}\n${this.#texts}`);
    this.#heads = [];
    this.#texts = "";
  };
}
