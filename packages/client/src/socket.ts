import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import {
  BusError,
  DEFAULT_LIMITS,
  FRAME_LIMITS_HEADER,
  isLoopback,
  LONG_POLL_MS,
  PATHS,
  SECOND,
} from "@agentbus/protocol";
import { bodyText } from "./http-request.ts";
import { type Endpoint, replyIn, unreachable, urlOf } from "./transport.ts";

const HANDSHAKE_MS = 10 * SECOND;
const CHECK_MS = 10 * SECOND;
/** Longer than a long poll, so that a waiting agent costs the hub no pings. */
const IDLE_CHECKS = Math.ceil(LONG_POLL_MS / CHECK_MS);
const CHECKS_AFTER_PING = 2;

/** An open WebSocket to a hub. */
export interface HubSocket {
  readonly frameBytes: number;
  readonly frameActions: number;
  send(frame: string): void;
  /** Whether it keeps the process alive. */
  hold(held: boolean): void;
  close(): Promise<void>;
}

export interface SocketEvents {
  frame(text: string): void;
  closed(error: BusError): void;
}

export type Dial = (endpoint: Endpoint, events: SocketEvents) => Promise<HubSocket>;

export const dial: Dial = async (endpoint, events) => {
  const { WebSocket } = await import("ws");
  const url = urlOf(endpoint, PATHS.stream);
  // Masks protect proxies on the path from crafted bytes. Loopback has none and TLS hides the bytes, so there an
  // all-zero mask spares both ends a pass over every frame.
  const needsMask = url.protocol !== "https:" && !isLoopback(url.hostname);
  const socket = new WebSocket(url, {
    headers: { authorization: `Bearer ${endpoint.token}` },
    handshakeTimeout: HANDSHAKE_MS,
    perMessageDeflate: false,
    maxPayload: 0,
    generateMask: needsMask ? undefined : (mask) => void mask.fill(0),
    ...(endpoint.tls as object),
  });
  let cause: unknown = "the connection closed";
  const upgrade = await new Promise<IncomingMessage>((resolve, reject) => {
    socket.on("error", (error) => {
      cause = error;
      reject(unreachable(endpoint, error));
    });
    socket.once("upgrade", (response) => socket.once("open", () => resolve(response)));
    socket.once("unexpected-response", (_, response) => {
      refusalIn(endpoint, response)
        .then(reject, reject)
        .finally(() => socket.terminate());
    });
  });

  const tcp: Socket = upgrade.socket;
  const watchdog = watchForSilence(tcp, {
    ping: () => socket.ping(),
    giveUp() {
      cause = "it stopped answering";
      socket.terminate();
    },
  });
  socket.on("message", (data) => events.frame(data.toString()));
  socket.once("close", () => {
    clearInterval(watchdog);
    events.closed(unreachable(endpoint, cause));
  });

  const [frameBytes, frameActions] = String(upgrade.headers[FRAME_LIMITS_HEADER]).split(",").map(Number);
  return {
    frameBytes: frameBytes || DEFAULT_LIMITS.request_bytes,
    frameActions: frameActions || DEFAULT_LIMITS.batch,
    send: (frame) => socket.send(frame),
    hold: (held) => void (held ? tcp.ref() : tcp.unref()),
    async close() {
      if (socket.readyState === WebSocket.CLOSED) return;
      tcp.ref();
      socket.terminate();
      await once(socket, "close");
    },
  };
};

async function refusalIn(endpoint: Endpoint, response: IncomingMessage): Promise<BusError> {
  const reply = replyIn(endpoint, response.statusCode, await bodyText(response), JSON.parse);
  return reply.ok ? unreachable(endpoint, "it did not open a stream") : BusError.from(reply.error);
}

/** Pings when a call has gone unanswered or nothing has come for long, and gives up if the ping is not answered either. */
function watchForSilence(tcp: Socket, { ping, giveUp }: { ping(): void; giveUp(): void }): NodeJS.Timeout {
  let [read, written, silences] = [0, 0, 0];
  let pingedAt: number | undefined;
  return setInterval(() => {
    const hasWritten = tcp.bytesWritten !== written;
    if (tcp.bytesRead === read) silences++;
    else [silences, pingedAt] = [0, undefined];
    [read, written] = [tcp.bytesRead, tcp.bytesWritten];
    if (pingedAt !== undefined) return silences - pingedAt >= CHECKS_AFTER_PING ? giveUp() : undefined;
    if (silences < (hasWritten ? 1 : IDLE_CHECKS)) return;
    pingedAt = silences;
    ping();
  }, CHECK_MS).unref();
}
