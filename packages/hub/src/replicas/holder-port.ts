import { once } from "node:events";
import { createServer, type Server } from "node:https";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "@agentbus/core";
import { SECOND } from "@agentbus/protocol";
import { WebSocketServer } from "ws";
import { ConfigError } from "../config/yaml-file.ts";
import type { Service } from "../service.ts";
import { FollowerSession } from "./follower-session.ts";
import type { Notice } from "./messages.ts";
import { SHARED_KEY_TLS } from "./secret.ts";

const HANDSHAKE_MS = 5 * SECOND;
const KEEPALIVE_MS = 10 * SECOND;
/** How long a stopping holder waits for a follower that does not answer. */
const FAREWELL_MS = SECOND;

/** Where the holder takes its followers' calls. It is apart from the hub's own port, so no load balancer leads here. */
export class HolderPort {
  readonly #server: Server;
  readonly #sockets: WebSocketServer;
  readonly #sessions = new Set<FollowerSession>();
  #leaving = false;

  /** `onRelief` is called when a follower offers to take over. */
  constructor(secret: Buffer, service: Service, events: Context["events"], onRelief: () => void) {
    this.#server = createServer({ ...SHARED_KEY_TLS, pskCallback: () => secret, handshakeTimeout: HANDSHAKE_MS });
    this.#sockets = new WebSocketServer({ noServer: true, maxPayload: 0 });
    this.#server.on("upgrade", (request, socket, head) => {
      if (this.#leaving) return void socket.destroy();
      // The system then notices a follower that has vanished, and its waits stop counting as presence.
      request.socket.setKeepAlive(true, KEEPALIVE_MS);
      this.#sockets.handleUpgrade(request, socket, head, (opened) => {
        const session = new FollowerSession(opened, service, events, onRelief);
        this.#sessions.add(session);
        opened.once("close", () => this.#sessions.delete(session));
      });
    });
  }

  /** Gives the port that it got. */
  async listen(host: string, port: number): Promise<number> {
    await once(this.#server.listen({ host, port }), "listening").catch((error) => {
      throw new ConfigError(`cannot listen for other replicas on ${host}:${port} (${error.code}): check replicas.port`);
    });
    return (this.#server.address() as AddressInfo).port;
  }

  tell(notice: Notice): void {
    for (const session of this.#sessions) session.tell(notice);
  }

  /** Has the followers keep their calls for the next holder, so that none is refused or changes its place. */
  async quieten(): Promise<void> {
    this.#leaving = true;
    this.tell("leaving");
    const quiet = Promise.all([...this.#sessions].map((session) => session.quiet));
    await Promise.race([quiet, sleep(FAREWELL_MS, undefined, { ref: false })]);
  }

  async close(): Promise<void> {
    this.#leaving = true;
    this.#server.close();
    const closed = Promise.allSettled([...this.#sockets.clients].map((socket) => once(socket, "close")));
    for (const session of this.#sessions) session.close();
    await Promise.race([closed, sleep(FAREWELL_MS, undefined, { ref: false })]);
    for (const socket of this.#sockets.clients) socket.terminate();
  }
}
