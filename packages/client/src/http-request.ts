import type { IncomingMessage } from "node:http";
import { type Endpoint, unreachable, urlOf } from "./transport.ts";

export interface HttpRequest {
  path: string;
  /** Makes it a POST. */
  body?: string;
  /** How long the hub may stay silent. */
  timeoutMs: number;
  signal?: AbortSignal;
}

export async function bodyText(response: IncomingMessage): Promise<string> {
  let text = "";
  for await (const chunk of response.setEncoding("utf8")) text += chunk;
  return text;
}

/** One request with `node:http`, which a short-lived command loads several times faster than `fetch`. */
export async function httpRequest(
  endpoint: Omit<Endpoint, "token"> & { token?: string },
  { path, body, timeoutMs, signal }: HttpRequest,
): Promise<{ status: number | undefined; text: string }> {
  const url = urlOf(endpoint, path);
  const { request } = process.getBuiltinModule(url.protocol === "https:" ? "node:https" : "node:http");
  const headers = endpoint.token === undefined ? {} : { authorization: `Bearer ${endpoint.token}` };
  const options = { method: body === undefined ? "GET" : "POST", headers, signal, timeout: timeoutMs, ...endpoint.tls };
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = request(url, options, resolve).on("error", reject);
      outgoing.on("timeout", () => outgoing.destroy(new Error(`no answer in ${timeoutMs} ms`))).end(body);
    });
    return { status: response.statusCode, text: await bodyText(response) };
  } catch (error) {
    throw signal?.aborted ? signal.reason : unreachable(endpoint, error);
  }
}
