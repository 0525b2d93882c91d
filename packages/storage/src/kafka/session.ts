// kafkajs's producer and consumer do not fit: one can drop or repeat records, and the other costs connections per
// group. So the log speaks through the `Cluster` beneath them. That ties this folder to kafkajs 2.2.4 exactly.
import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { SECOND } from "@agentbus/protocol";
import kafkajs, { type Assigner, type Cluster, type ISocketFactoryArgs } from "kafkajs";
import { type Fence, LEASE_IN_DOUBT } from "../backend.ts";
import type { Server } from "../broker/address.ts";
import type { Endpoint } from "./endpoint.ts";

interface Connection {
  connect(): Promise<unknown>;
  requestQueue: { pending: unknown[]; scheduleCheckPendingRequests(): void };
}

interface PoolBuilder {
  build(server?: Server): Promise<{ pool: Connection[] }>;
}

const CONNECT_TIMEOUT_MS = 4 * SECOND;
const KEEP_ALIVE_MS = 30 * SECOND;

function repair(connection: Connection): void {
  // Left alone, an idle connection looks at its empty queue every millisecond.
  const queue = connection.requestQueue;
  const schedule = queue.scheduleCheckPendingRequests.bind(queue);
  queue.scheduleCheckPendingRequests = () => {
    if (queue.pending.length > 0) schedule();
  };
  // Left alone, each request that finds the connection closed opens a socket of its own.
  const open = connection.connect.bind(connection);
  let opening: Promise<unknown> | undefined;
  connection.connect = () => {
    opening ??= open().finally(() => {
      opening = undefined;
    });
    return opening;
  };
}

/** The look comes after the encoding, which is where a busy process is most likely to have been paused. */
function writeOnlyWhileHeld(socket: Socket, fence: Fence): void {
  const write = socket.write.bind(socket);
  socket.write = (request: Uint8Array) => {
    if (!fence.held) socket.destroy(new Error(LEASE_IN_DOUBT));
    return fence.held && write(request);
  };
}

/** Connections to a cluster, found through one of its servers. It retries nothing, and is thrown away after a fault. */
export class Session {
  readonly cluster: Cluster;
  readonly #sockets = new Set<Socket>();
  #closed = false;

  constructor(
    private readonly endpoint: Endpoint,
    seed: Server,
  ) {
    let cluster: Cluster | undefined;
    new kafkajs.Kafka({
      brokers: [],
      clientId: endpoint.clientId,
      sasl: endpoint.sasl && { ...endpoint.sasl },
      socketFactory: (target) => this.#dial(target),
      connectionTimeout: CONNECT_TIMEOUT_MS,
      enforceRequestTimeout: false,
      retry: { retries: 0 },
      logLevel: kafkajs.logLevel.NOTHING,
    }).consumer({
      groupId: "never-joined",
      allowAutoTopicCreation: false,
      partitionAssigners: [
        (given) => {
          cluster = given.cluster;
          return {} as Assigner;
        },
      ],
    });
    this.cluster = cluster as Cluster;

    const builder = (this.cluster as unknown as { connectionPoolBuilder: PoolBuilder }).connectionPoolBuilder;
    const { build } = builder;
    builder.build = async (server = seed) => {
      const built = await build(server);
      built.pool.forEach(repair);
      return built;
    };
  }

  /** Fails the requests that are under way. kafkajs's own `disconnect` would wait for them, for ever if need be. */
  close(reason = "the connection was closed"): void {
    this.#closed = true;
    for (const socket of this.#sockets) socket.destroy(new Error(reason));
  }

  #dial({ host, port, onConnect }: ISocketFactoryArgs): Socket {
    if (this.#closed) throw new Error("the connection was closed");
    const { tls, fence } = this.endpoint;
    const socket = tls
      ? connectTls({ host, port, servername: isIP(host) ? undefined : host, ...tls }, onConnect)
      : connect({ host, port }, onConnect);
    if (fence) writeOnlyWhileHeld(socket, fence);
    this.#sockets.add(socket);
    socket.once("close", () => this.#sockets.delete(socket));
    return socket.setNoDelay(true).setKeepAlive(true, KEEP_ALIVE_MS);
  }
}
