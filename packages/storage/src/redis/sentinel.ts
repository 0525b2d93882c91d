import { errorMessage, quote } from "@agentbus/protocol";
import type { Server } from "../broker/address.ts";
import { withDeadline } from "../broker/health.ts";
import { CONNECT_TIMEOUT, clientFor, type Endpoint } from "./endpoint.ts";

export const SENTINEL_PORT = 26_379;

async function ask(sentinel: Endpoint, name: string): Promise<Server> {
  let failure: unknown;
  const client = clientFor(sentinel).on("error", (error) => {
    failure ??= error;
  });
  try {
    const asking = client.connect().then(() => client.call("SENTINEL", "get-master-addr-by-name", name));
    const answer = (await withDeadline(asking, CONNECT_TIMEOUT)) as [host: string, port: string] | null;
    if (!answer) throw new Error(`it watches no primary named ${quote(name)}`);
    return { host: answer[0], port: Number(answer[1]) };
  } catch (error) {
    throw new Error(`the Sentinel at ${sentinel.address}: ${errorMessage(failure ?? error)}`);
  } finally {
    client.disconnect();
  }
}

/** Asks all Sentinels at once, so that a silent one costs no time. The caller checks that it was told of a primary. */
export function findPrimary(sentinels: readonly Endpoint[], name: string): Promise<Server> {
  return Promise.any(sentinels.map((sentinel) => ask(sentinel, name))).catch(({ errors }: AggregateError) => {
    throw new Error(errors.map(errorMessage).join("; "));
  });
}
