import type { Doors } from "@agentbus/core";
import type { BusError } from "@agentbus/protocol";
import { checkedFeed } from "../checked-feed.ts";
import type { Credential } from "./credential.ts";

/** Doors that a token stops opening the moment it expires or is revoked, even in the middle of a wait or a feed. */
export function checkedDoors(doors: Doors, lapse: (credential: Credential) => BusError | undefined): Doors {
  return {
    call(caller, action, input, signal) {
      const failure = lapse(caller as Credential)?.toFailure();
      if (failure) return Promise.resolve(failure);
      const reply = doors.call(caller, action, input, signal);
      return "wait_ms" in input ? reply.then((late) => lapse(caller as Credential)?.toFailure() ?? late) : reply;
    },
    async listen(caller, input, signal) {
      const check = (): void => {
        const error = lapse(caller as Credential);
        if (error) throw error;
      };
      check();
      return checkedFeed(await doors.listen(caller, input, signal), check);
    },
  };
}
