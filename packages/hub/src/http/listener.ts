import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type Server } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { type AddressInfo, isIPv6, type Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { failureOf } from "@agentbus/core";
import { errorMessage, type LocalAddress, PATHS, SECOND } from "@agentbus/protocol";
import { readTlsFiles } from "@agentbus/storage";
import { ConfigError } from "../config/yaml-file.ts";
import type { Engine } from "../engine.ts";
import { answerA2a } from "../gateways/a2a.ts";
import { answerEvents } from "../gateways/events.ts";
import { createApp } from "./app.ts";
import { sendReply } from "./exchange.ts";
import { siteGuard } from "./guards.ts";
import { answerMcp } from "./mcp.ts";
import { HubRequest } from "./request.ts";
import { answerRest } from "./rest.ts";
import { streamUpgrades } from "./upgrades.ts";

// Longer than the idle time of common load balancers, so that they close first and never reuse a dying connection.
const KEEP_ALIVE_MS = 75 * SECOND;
const LAST_WRITES_MS = 2 * SECOND;
const CONNECTION_BACKLOG = 8192;

/** Answered before Express, which would take several times as long as the action itself. */
const BUSY_ROUTES = new Map<string | undefined, typeof answerRest>([
  [PATHS.bus, answerRest],
  [PATHS.mcp, answerMcp],
  [PATHS.events, answerEvents],
  [PATHS.a2a, answerA2a],
]);

export interface Listener {
  /** How programs on this machine reach it. */
  readonly address: LocalAddress;
  /** Takes no new connection, waits for `drain` to answer the calls under way, and ends every connection. */
  close(drain: () => Promise<void>): Promise<void>;
}

function serverFor({ config: { tls } }: Engine, onRequest: RequestListener): { server: Server; certificate?: string } {
  const options = { keepAliveTimeout: KEEP_ALIVE_MS, IncomingMessage: HubRequest as typeof IncomingMessage };
  if (!tls) return { server: createServer(options, onRequest) };
  try {
    const files = readTlsFiles(tls);
    return { server: createTlsServer({ ...options, ...files }, onRequest), certificate: files.cert };
  } catch (error) {
    throw new ConfigError(`tls.cert and tls.key must be a PEM certificate and its key: ${errorMessage(error)}`);
  }
}

function localUrl(server: Server, secure: boolean): string {
  const { address, port } = server.address() as AddressInfo;
  const host = address === "0.0.0.0" || address === "::" ? "127.0.0.1" : address;
  return `${secure ? "https" : "http"}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

export async function listen(engine: Engine): Promise<Listener> {
  const { config, events } = engine;
  const guard = siteGuard(config);
  const app = createApp(engine, () => url);
  const upgrades = streamUpgrades(engine, guard);
  const { server, certificate } = serverFor(engine, (request, response) => {
    const refuse = (error: unknown): void => sendReply(response, failureOf(error, events));
    try {
      guard(request);
      const answer = request.method === "POST" ? BUSY_ROUTES.get(request.url) : undefined;
      if (answer) answer(engine, request, response).catch(refuse);
      else app(request, response);
    } catch (error) {
      refuse(error);
    }
  });
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.once("close", () => sockets.delete(socket))));
  server.on("upgrade", (request, socket, head) => void upgrades.handle(request, socket as Socket, head));

  await once(server.listen({ host: config.host, port: config.port, backlog: CONNECTION_BACKLOG }), "listening").catch(
    (error) => {
      const remedy =
        error.code === "EADDRINUSE"
          ? "stop what uses it, or set AGENT_BUS_PORT to another port"
          : "check the host and port";
      throw new ConfigError(`cannot listen on ${config.host}:${config.port} (${error.code}): ${remedy}`);
    },
  );
  const url = localUrl(server, certificate !== undefined);

  return {
    address: { url, certificate },
    async close(drain) {
      const closed = new Promise((resolve) => server.close(resolve));
      await drain();
      await nextTurn();
      upgrades.close();
      server.closeIdleConnections();
      const deadline = setTimeout(() => {
        for (const socket of sockets) socket.destroy();
      }, LAST_WRITES_MS);
      await closed;
      clearTimeout(deadline);
    },
  };
}
