// A bare Node server for the load on a hub's protocol: it cuts out each payload and passes it on. It
// has no tokens, policy, cursors or storage. A token is taken for its agent's name, and there is one topic.
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { formatTime, parseKeepingRaw, RawJson, timeOrderedId } from "@agentbus/protocol";
import { WebSocketServer } from "ws";

interface Call {
  call?: number;
  action: string;
  to?: string;
  payload?: RawJson;
  wait_ms?: number;
  limit?: number;
}

/** Takes the members of a reply, as JSON text. */
type Answer = (members: string) => void;

interface Mailbox {
  readonly unread: string[];
  waiting?: { limit: number; answer: Answer };
}

const mailboxes = new Map<string, Mailbox>();
const subscribers: Mailbox[] = [];
let isWaking = false;

function mailboxOf(agent: string): Mailbox {
  if (!mailboxes.has(agent)) mailboxes.set(agent, { unread: [] });
  return mailboxes.get(agent) as Mailbox;
}

function wakeReaders(): void {
  isWaking = false;
  for (const mailbox of mailboxes.values()) {
    const { unread, waiting } = mailbox;
    if (!waiting || unread.length === 0) continue;
    mailbox.waiting = undefined;
    waiting.answer(`"ok":true,"cursor":"","messages":${RawJson.list(unread.splice(0, waiting.limit)).text}`);
  }
}

function act(agent: string, { action, to, payload, wait_ms, limit = 1 }: Call, answer: Answer): void {
  if (!isWaking) setImmediate(wakeReaders);
  isWaking = true;
  if (action === "send") {
    const id = `"msg_group":"${timeOrderedId(Date.now())}"`;
    const header = `${id},"sender":"${agent}","scope":"private","created":"${formatTime(Date.now())}"`;
    const message = ["{", header, ',"payload":', payload?.text, "}"].join("");
    for (const { unread } of to === undefined ? subscribers : [mailboxOf(to)]) unread.push(message);
    answer(`"ok":true,${id}`);
  } else if (wait_ms) mailboxOf(agent).waiting = { limit, answer };
  else {
    if (action === "subscribe") subscribers.push(mailboxOf(agent));
    answer('"ok":true');
  }
}

const agentOf = ({ headers }: IncomingMessage): string => headers.authorization?.slice("Bearer ".length) ?? "";

const server = createServer((request, response) => {
  const chunks: Buffer[] = [];
  request.on("data", (chunk) => chunks.push(chunk));
  request.on("end", () => {
    const call = parseKeepingRaw(Buffer.concat(chunks).toString()) as Call;
    act(agentOf(request), call, (members) => response.end(`{${members}}`));
  });
});

new WebSocketServer({ server, skipUTF8Validation: true }).on("connection", (socket, request) => {
  const agent = agentOf(request);
  const replies: string[] = [];
  const flush = (): void => socket.send(RawJson.list(replies.splice(0)).text);
  socket.on("message", (frame) => {
    for (const call of parseKeepingRaw(frame.toString()) as Call[]) {
      act(agent, call, (members) => {
        if (replies.push(`{"call":${call.call},${members}}`) === 1) process.nextTick(flush);
      });
    }
  });
});

process.on("disconnect", () => process.exit());
server.listen(0, "127.0.0.1", () => process.send?.(`http://127.0.0.1:${(server.address() as AddressInfo).port}`));
