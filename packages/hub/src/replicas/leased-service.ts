import { BusError } from "@agentbus/protocol";
import type { Lease } from "@agentbus/storage";
import { checkedFeed } from "../checked-feed.ts";
import type { Service } from "../service.ts";

const lapsed = (): BusError => new BusError("unavailable", "this replica may no longer run the hub: retry");

/**
 * A holder's service, which gives no answer unless the lease held at both ends of the call. Storage refuses a former
 * holder's writes; this keeps it from answering from a memory that its successor has overtaken.
 */
export function leasedService(service: Service, lease: Lease): Service {
  const check = (): void => {
    if (!lease.held) throw lapsed();
  };
  async function checked<T>(work: () => Promise<T>): Promise<T> {
    check();
    return work().finally(check);
  }
  return {
    doors: {
      async call(caller, action, input, signal) {
        const reply = lease.held && (await service.doors.call(caller, action, input, signal));
        return reply && lease.held ? reply : lapsed().toFailure();
      },
      async listen(caller, input, signal) {
        return checkedFeed(await checked(() => service.doors.listen(caller, input, signal)), check);
      },
    },
    authenticate: (authorization) => checked(() => service.authenticate(authorization)),
    ownerToken: (current) => checked(() => service.ownerToken(current)),
    checkReady: () => checked(() => service.checkReady()),
  };
}
