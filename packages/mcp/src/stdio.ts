import { createInterface, type Interface } from "node:readline";
import { errorMessage } from "@agentbus/protocol";
import {
  INVALID_REQUEST,
  type JSONRPCMessage,
  PARSE_ERROR,
  parseJSONRPCMessage,
  type RequestId,
  type Transport,
} from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { parseMessage } from "./parse.ts";
import { type CallTool, createServer } from "./server.ts";

export interface StdioTools {
  callTool: CallTool;
  /** The host has given up on a call, perhaps after its result was written. */
  cancelled(id: RequestId): void;
}

/** The SDK's own transport would round a payload's large integers, and hide a cancellation that comes late. */
class LineTransport implements Transport {
  onmessage?: (message: JSONRPCMessage) => void;
  onclose?: () => void;
  #lines: Interface | undefined;

  constructor(
    private readonly tools: StdioTools,
    private readonly onEnd: () => void,
  ) {}

  async start(): Promise<void> {
    process.stdout.on("error", () => void this.close());
    this.#lines = createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY });
    this.#lines.on("line", (line) => line.trim() && this.#receive(line.trim()));
    this.#lines.once("close", () => {
      this.onclose?.();
      this.onEnd();
    });
  }

  #receive(line: string): void {
    let message: JSONRPCMessage;
    try {
      message = parseJSONRPCMessage(parseMessage(line));
    } catch (error) {
      this.#refuse(line, error);
      return;
    }
    if ("method" in message && message.method === "notifications/cancelled") {
      this.tools.cancelled(message.params?.requestId as RequestId);
    }
    this.onmessage?.(message);
  }

  #refuse(line: string, cause: unknown): void {
    let [id, code] = [null, PARSE_ERROR];
    try {
      [id, code] = [JSON.parse(line)?.id ?? null, INVALID_REQUEST];
    } catch {
      // Not JSON, so there is no id to answer by.
    }
    const error = { code, message: errorMessage(cause).slice(0, 500) };
    void this.send({ jsonrpc: "2.0", id, error } as unknown as JSONRPCMessage);
  }

  send(message: JSONRPCMessage): Promise<void> {
    return new Promise((resolve) => process.stdout.write(`${JSON.stringify(message)}\n`, () => resolve()));
  }

  async close(): Promise<void> {
    this.#lines?.close();
  }
}

/** Serves the tools on standard input and output, in whichever revision the host opens with, until the host goes. */
export function serveOverStdio(tools: StdioTools): Promise<void> {
  return new Promise((resolve) => {
    serveStdio(() => createServer(tools.callTool), { transport: new LineTransport(tools, resolve) });
  });
}
