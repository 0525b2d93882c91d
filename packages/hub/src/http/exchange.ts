import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from "node:http";
import { BusError, ERROR_STATUS, type Reply, stringify } from "@agentbus/protocol";

export const JSON_HEADERS = { "content-type": "application/json; charset=utf-8" };

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** A body or a frame as text, without a byte-order mark. */
export function textOf(bytes: Uint8Array | undefined): string {
  try {
    return utf8.decode(bytes);
  } catch {
    throw new BusError("invalid_request", "the request is not UTF-8 text: send it as UTF-8, uncompressed");
  }
}

/** The body as text, whatever its content type says. */
export function readBody(request: IncomingMessage, maxBytes: number): Promise<string> {
  return readBytes(request, maxBytes).then(textOf);
}

/** A body past `maxBytes` is refused without being read. */
export function readBytes(request: IncomingMessage, maxBytes: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const tooLarge = (): void => {
      request.removeAllListeners("data").removeAllListeners("end").resume();
      reject(new BusError("too_large", `the request is over the limit of ${maxBytes} bytes: send less at a time`));
    };
    if (Number(request.headers["content-length"]) > maxBytes) return tooLarge();
    const chunks: Buffer[] = [];
    let bytes = 0;
    request.on("data", (chunk: Buffer) => {
      bytes += chunk.length;
      if (bytes > maxBytes) tooLarge();
      else chunks.push(chunk);
    });
    request.on("error", () => reject(new BusError("invalid_request", "the request broke off before its end")));
    request.on("end", () => resolve(chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks)));
  });
}

/** A signal that aborts if the client goes before it has its answer. */
export function signalOf(response: ServerResponse): AbortSignal {
  const gone = new AbortController();
  if (response.destroyed) gone.abort();
  else response.once("close", () => response.writableEnded || gone.abort());
  return gone.signal;
}

/** Writes, and resolves once the client has room for more or has gone. */
export async function writeAndDrain(response: ServerResponse, text: string): Promise<void> {
  if (response.write(text) || response.destroyed) return;
  await new Promise<void>((resolve) => {
    const done = (): void => {
      response.off("drain", done).off("close", done);
      resolve();
    };
    response.on("drain", done).on("close", done);
  });
}

export function headOf(reply: Reply, body: string): { status: number; headers: OutgoingHttpHeaders } {
  const headers: OutgoingHttpHeaders = { ...JSON_HEADERS, "content-length": Buffer.byteLength(body) };
  if (reply.ok) return { status: 200, headers };
  const { code, retry_after_ms } = reply.error;
  if (retry_after_ms !== undefined) headers["retry-after"] = String(Math.ceil(retry_after_ms / 1000));
  if (code === "unauthenticated") headers["www-authenticate"] = "Bearer";
  return { status: ERROR_STATUS[code], headers };
}

export function sendReply(response: ServerResponse, reply: Reply): void {
  if (response.headersSent) return void response.destroy();
  // The line break is for people at a terminal.
  const body = `${stringify(reply)}\n`;
  const { status, headers } = headOf(reply, body);
  response.writeHead(status, headers).end(body);
}
