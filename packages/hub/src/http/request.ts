import { IncomingMessage } from "node:http";

/**
 * Node hands every offer to switch protocol to the `upgrade` listener. But Java's HTTP client and `curl --http2` offer
 * HTTP/2 along with ordinary requests, so here only the offer of a WebSocket counts.
 */
export class HubRequest extends IncomingMessage {
  declare private offered: boolean;

  get upgrade(): boolean {
    return this.offered && this.headers.upgrade?.toLowerCase() === "websocket";
  }

  set upgrade(offered: boolean) {
    this.offered = offered;
  }
}
