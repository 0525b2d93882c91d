import { deflateSync, inflateSync } from "node:zlib";
import { BusError, MIB } from "@agentbus/protocol";
import { JetStreamApiError, jetstreamManager, type MsgRequest, type StoredMsg } from "@nats-io/jetstream";
import { headers, type NatsConnection } from "@nats-io/transport-node";
import type { BrokerContext } from "../backend.ts";
import { encodeNamePart } from "../broker/names.ts";
import { type OutgoingItem, type StreamConnection, StreamFull, type StreamItem } from "../stream/connection.ts";
import type { NatsServer } from "./server.ts";
import { awaitListening, durabilityOf, prepareStream, streamNames } from "./stream-setup.ts";

const ENCODING = "Content-Encoding";
/** Headers count towards `max_payload`. */
const HEADER_BYTES = 64;
const MAX_INFLATED_BYTES = 64 * MIB;
/** The server's codes for a full account, a full server, and a stream at its limit. */
const FULL = new Set([10002, 10023, 10077]);
/** The server gives the second for a message that is already gone, but also for other failures to delete. */
const [SEQUENCE_NOT_FOUND, DELETE_FAILED] = [10043, 10057];

function bytesOf({ data, header }: StoredMsg): Buffer {
  const bytes = Buffer.from(data.buffer, data.byteOffset, data.length);
  if (header.get(ENCODING) !== "deflate") return bytes;
  try {
    return inflateSync(bytes, { maxOutputLength: MAX_INFLATED_BYTES });
  } catch {
    // Another program's message must show as undecodable, and not stop the reading.
    return bytes;
  }
}

async function openStream(nats: NatsConnection, broker: string, context: BrokerContext): Promise<StreamConnection> {
  const manager = await jetstreamManager(nats, { checkAPI: false });
  const jetstream = manager.jetstream();
  const { stream, subjectPrefix } = streamNames(context.hubId);
  const { config, state } = await prepareStream(manager, context, { broker, clustered: Boolean(nats.info?.cluster) });
  await awaitListening(manager, context.hubId);
  const limits = [nats.info?.max_payload ?? MIB, config.max_msg_size].filter((limit) => limit > 0);
  const maxBytes = Math.min(...limits) - HEADER_BYTES;

  /** Only what would not fit is compressed: mostly the names of very many recipients. */
  const encode = (plain: Buffer): { data: Buffer; deflated: boolean } => {
    if (plain.length <= maxBytes) return { data: plain, deflated: false };
    const data = plain.length <= MAX_INFLATED_BYTES ? deflateSync(plain, { level: 1 }) : plain;
    if (data.length <= maxBytes) return { data, deflated: true };
    throw new BusError(
      "too_large",
      `a message with its recipients takes ${plain.length} bytes, and ${broker} accepts ${maxBytes}: ` +
        "send less, or raise the server's max_payload",
    );
  };

  const publish = async ({ tenant, bytes }: OutgoingItem): Promise<number> => {
    const { data, deflated } = encode(bytes);
    const header = headers();
    if (deflated) header.set(ENCODING, "deflate");
    try {
      return (await jetstream.publish(subjectPrefix + encodeNamePart(tenant), data, { headers: header })).seq;
    } catch (error) {
      throw error instanceof JetStreamApiError && FULL.has(error.code) ? new StreamFull(error.message) : error;
    }
  };

  // The stream's leader answers this. A direct get could come from a replica that lags, and look like a loss.
  const find = async (request: { seq: number; next_by_subj?: string }): Promise<StreamItem | undefined> => {
    const message = await manager.streams.getMessage(stream, request as MsgRequest);
    if (!message) return undefined;
    return { location: String(message.seq), bytes: bytesOf(message), mailbox: message.header.get("Mailbox") };
  };

  const remove = (seq: number): Promise<unknown> =>
    manager.streams.deleteMessage(stream, seq, false).catch(async (error) => {
      const refused = error instanceof JetStreamApiError && [SEQUENCE_NOT_FOUND, DELETE_FAILED].includes(error.code);
      if (!refused || (await find({ seq }))) throw error;
    });

  return {
    durability: durabilityOf(config),
    end: String(state.last_seq),
    maxBytes,
    lost: nats.closed().then((error) => error ?? "the connection was closed"),
    checkSize: encode,
    async append(items, tip) {
      const sequences = await Promise.all(items.map(publish));
      if (sequences.some((seq) => seq <= Number(tip))) throw new Error(`the stream ${stream} has lost messages`);
      return sequences.every((seq, index) => seq === Number(tip) + index + 1) ? sequences.map(String) : undefined;
    },
    async after(location) {
      const item = await find({ seq: Number(location) + 1, next_by_subj: `${subjectPrefix}>` });
      return item ? [item] : [];
    },
    get: async (location) => (await find({ seq: Number(location) }))?.bytes,
    remove: async (locations) => void (await Promise.all(locations.map(Number).map(remove))),
    close: () => nats.close(),
  };
}

export async function connectStream(server: NatsServer, context: BrokerContext): Promise<StreamConnection> {
  const nats = await server.connect();
  return openStream(nats, server.name, context).catch(async (error) => {
    await nats.close();
    throw error;
  });
}
