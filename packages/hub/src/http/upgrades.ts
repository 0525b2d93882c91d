import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Socket } from "node:net";
import { failureOf } from "@agentbus/core";
import { BusError, FRAME_LIMITS_HEADER, PATHS, quote, SECOND, STREAM_PROTOCOL, stringify } from "@agentbus/protocol";
import { WebSocketServer } from "ws";
import type { Engine } from "../engine.ts";
import { headOf } from "./exchange.ts";
import { Pacer } from "./pacer.ts";
import { StreamConnection, type Streams } from "./stream.ts";

const KEEPALIVE_MS = 30 * SECOND;
const GOING_AWAY = 1001;

export interface Upgrades {
  handle(request: IncomingMessage, socket: Socket, head: Buffer): Promise<void>;
  /** Asks every client to go, once what it is owed has been written. */
  close(): void;
}

function authorizationOf({ headers }: IncomingMessage): string | undefined {
  const [, token] = /\bbearer\.([\w.-]+)/.exec(headers["sec-websocket-protocol"] ?? "") ?? [];
  return headers.authorization ?? (token && `Bearer ${token}`);
}

/** Opens the stream for those who pass the same guards as any request. */
export function streamUpgrades(engine: Engine, guard: (request: IncomingMessage) => void): Upgrades {
  const { request_bytes, batch } = engine.config.limits;
  const server = new WebSocketServer({
    noServer: true,
    maxPayload: request_bytes,
    // The connection checks that itself, and answers with an error where ws would hang up.
    skipUTF8Validation: true,
    handleProtocols: (offered) => offered.has(STREAM_PROTOCOL) && STREAM_PROTOCOL,
  });
  const all: Streams = { pacer: new Pacer(), unsentBytes: 0 };
  server.on("headers", (headers) => headers.push(`${FRAME_LIMITS_HEADER}: ${request_bytes},${batch}`));
  return {
    async handle(request, socket, head) {
      socket.on("error", () => socket.destroy());
      try {
        guard(request);
        if (request.url?.split("?")[0] !== PATHS.stream) {
          throw new BusError(
            "not_found",
            `there is no WebSocket at ${quote(request.url?.split("?")[0])}: use ${PATHS.stream}`,
          );
        }
        const caller = await engine.authenticate(authorizationOf(request));
        // The system then notices a client that has vanished, and its waits stop counting as presence.
        socket.setKeepAlive(true, KEEPALIVE_MS);
        server.handleUpgrade(request, socket, head, (opened) => new StreamConnection(engine, caller, opened, all));
      } catch (error) {
        const failure = failureOf(error, engine.events);
        const body = stringify(failure);
        const { status, headers } = headOf(failure, body);
        const lines = Object.entries({ ...headers, connection: "close" }).map(
          ([name, value]) => `${name}: ${value}\r\n`,
        );
        socket.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${lines.join("")}\r\n${body}`, () =>
          socket.destroy(),
        );
      }
    },
    close() {
      for (const client of server.clients) {
        client.resume();
        client.close(GOING_AWAY);
      }
    },
  };
}
