import {
  BusError,
  type ErrorBody,
  errorMessage,
  MIB,
  PATHS,
  parseKeepingRaw,
  SECOND,
  stringify,
} from "@agentbus/protocol";
import { peerActions } from "@agentbus/protocol/actions";
import { type Dispatcher, Pool } from "undici";
import type { z } from "zod";
import type { PeerAddress } from "./peer.ts";

export const DEFAULT_TIMEOUT_MS = 15 * SECOND;

// A batch is a few megabytes, and one message may be 64.
const MOST_REPLY_BYTES = 80 * MIB;

type PeerAction = keyof typeof peerActions;
type Answer<Name extends PeerAction> = z.output<(typeof peerActions)[Name]["output"]>;

interface HttpAnswer {
  status: number;
  date?: string | string[];
  text: string;
}

export class TimedOut extends Error {}

function parseReply(text: string): { ok?: unknown; error?: ErrorBody } | undefined {
  try {
    return parseKeepingRaw(text) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Why a request got no answer. A host with several addresses fails with a code and no message. */
function networkFault(url: string, error: unknown): Error {
  const { code = "" } = error as NodeJS.ErrnoException;
  const remedy = /SELF_SIGNED|UNABLE_TO_(VERIFY|GET_ISSUER)/.test(code) ? ": give its authority as tls.ca (--ca)" : "";
  return new Error(`cannot reach ${url}: ${errorMessage(error) || code}${remedy}`);
}

/** HTTP to one hub. It follows no redirect, so a token and a batch go to the configured address or nowhere. */
export class Dialler {
  readonly timeoutMs: number;
  readonly #url: URL;
  #pool: Pool | undefined;

  constructor(private readonly address: PeerAddress) {
    this.#url = new URL(address.url);
    this.timeoutMs = address.timeout ?? DEFAULT_TIMEOUT_MS;
  }

  /** Runs an action at the peer. A refusal of the whole call rejects with its `BusError`. */
  async call<Name extends PeerAction>(
    action: Name,
    input: { wait_ms?: number; [parameter: string]: unknown },
    token: string,
  ): Promise<Answer<Name>> {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const request = { method: "POST", headers, body: stringify({ action, ...input }) };
    const { status, text } = await this.request(PATHS.bus, request, input.wait_ms);
    // A proxy in front of the peer says this in its own words.
    if (status === 413) throw new BusError("too_large", `${this.address.url} takes no request of this size`);
    const reply = parseReply(text);
    if (reply?.error?.code) throw BusError.from(reply.error);
    const answer = reply?.ok === true ? peerActions[action].output.safeParse(reply).data : undefined;
    if (answer) return answer as Answer<Name>;
    throw new Error(`${this.address.url} answered with HTTP ${status}, and not as a hub does: check the url`);
  }

  async request(path: string, options: Omit<Dispatcher.RequestOptions, "path">, waitMs = 0): Promise<HttpAnswer> {
    const { url, ca, client } = this.address;
    this.#pool ??= new Pool(this.#url.origin, {
      connect: { ca, ...client, timeout: this.timeoutMs },
      maxResponseSize: MOST_REPLY_BYTES,
      headersTimeout: 0,
      bodyTimeout: 0,
    });
    const pool = this.#pool;
    // Where one connection has gone silent the others usually have too, so all of them are given up.
    const giveUp = (): void =>
      void this.#discard(pool, new TimedOut(`${url} did not answer within ${this.timeoutMs} ms`));
    const deadline = setTimeout(giveUp, this.timeoutMs + waitMs);
    let answer: HttpAnswer;
    try {
      const { statusCode, headers, body } = await pool.request({
        ...options,
        path: this.#url.pathname.replace(/\/$/, "") + path,
      });
      answer = { status: statusCode, date: headers.date, text: await body.text() };
    } catch (error) {
      throw error instanceof TimedOut ? error : networkFault(url, error);
    } finally {
      clearTimeout(deadline);
    }
    if (answer.status < 300 || answer.status >= 400) return answer;
    throw new Error(
      `${url} answered with a redirect (${answer.status}), which is not followed: give its final address`,
    );
  }

  /** Ends the requests under way. */
  async close(): Promise<void> {
    if (this.#pool) await this.#discard(this.#pool, new Error("the link was closed"));
  }

  #discard(pool: Pool, why: Error): Promise<void> {
    if (this.#pool === pool) this.#pool = undefined;
    return pool.destroy(why);
  }
}
