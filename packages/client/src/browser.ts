import { BusError, DEFAULT_LIMITS, PATHS, parseKeepingRaw, SECOND, STREAM_PROTOCOL } from "@agentbus/protocol";
import { AgentBus, type ClientOptions } from "./agent-bus.ts";
import type { Dial } from "./socket.ts";
import { StreamTransport } from "./stream-transport.ts";
import { type Endpoint, replyIn, unreachable, urlOf } from "./transport.ts";

export type { AgentBus } from "./agent-bus.ts";

const PING_MS = 10 * SECOND;
const SILENT_PINGS = 3;
const WHOAMI = '{"action":"whoami"}';

/** A browser hides why a WebSocket was refused, so a plain request asks. */
async function whyRefused(endpoint: Endpoint): Promise<BusError> {
  try {
    const response = await fetch(urlOf(endpoint, PATHS.bus), {
      method: "POST",
      headers: { authorization: `Bearer ${endpoint.token}` },
      body: WHOAMI,
      signal: AbortSignal.timeout(PING_MS),
    });
    const reply = replyIn(endpoint, response.status, await response.text(), JSON.parse);
    return reply.ok ? unreachable(endpoint, "it did not open a WebSocket") : BusError.from(reply.error);
  } catch (error) {
    return error instanceof BusError ? error : unreachable(endpoint, error);
  }
}

const dial: Dial = (endpoint, events) =>
  new Promise((resolve, reject) => {
    const url = urlOf(endpoint, PATHS.stream).href.replace(/^http/, "ws");
    const socket = new WebSocket(url, [STREAM_PROTOCOL, `bearer.${endpoint.token}`]);
    let opened = false;
    let silences = 0;
    const end = (cause: string): void => {
      clearInterval(watchdog);
      socket.onclose = socket.onmessage = null;
      socket.close();
      if (opened) events.closed(unreachable(endpoint, cause));
      else void whyRefused(endpoint).then(reject);
    };
    // A page cannot send pings. The reply to an action with no call id serves as one, and reaches no caller.
    const watchdog = setInterval(() => {
      if (silences++ >= SILENT_PINGS) end("it stopped answering");
      else if (opened && silences > 1) socket.send(WHOAMI);
    }, PING_MS);
    socket.onclose = () => end("the connection closed");
    socket.onmessage = ({ data }) => {
      silences = 0;
      events.frame(data);
    };
    socket.onopen = () => {
      opened = true;
      resolve({
        // Nor can it read the header that has the hub's own limits.
        frameBytes: DEFAULT_LIMITS.request_bytes,
        frameActions: DEFAULT_LIMITS.batch,
        send: (frame) => socket.send(frame),
        hold: () => {},
        close: async () => end("the connection closed"),
      });
    };
  });

/** The client for a page that the hub serves. It connects on its first call, and gives payloads as `RawJson`. `work` needs Node. */
export function createBrowserClient({ url, token, ...options }: ClientOptions & Omit<Endpoint, "tls">): AgentBus {
  return new AgentBus(new StreamTransport(async () => ({ url, token }), parseKeepingRaw, dial), options);
}
