import { randomTag } from "@agentbus/protocol";
import { type Mailbox, mailboxOfKey, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import type { Delivery } from "./deliveries.ts";
import { headerOf, messageRecord, withHeader } from "./stored-message.ts";

/** One entry of a message in one mailbox. */
export interface Placement {
  readonly mailbox: Mailbox;
  readonly stamp: string;
  readonly time: number;
}

const prefixOf = (tenant: string, msgGroup: string): string => `copy/${tenant}/${msgGroup}/`;

/** Copies of a stored message for one more mailbox, as replay and redrive make them, indexed by the message's id. */
export class Copies {
  constructor(private readonly context: Context) {}

  /** Adds the copy to a delivery, marked `replayed` because it is out of its order. */
  add(delivery: Delivery, body: string, target: Mailbox, stamp = randomTag()): void {
    const { clock, retention } = this.context;
    const time = clock.now();
    const header = { ...headerOf(body), replayed: true };
    delivery.add({
      ...messageRecord(target.tenant, header, withHeader(body, header), [target], time),
      stamp,
      copy: true,
    });
    const key = prefixOf(target.tenant, header.msg_group) + target.key;
    delivery.write({ key, value: JSON.stringify([stamp, time]), expires: time + retention.unread });
  }

  async wereGiven(target: Mailbox, msgGroups: readonly string[]): Promise<boolean[]> {
    const keys = msgGroups.map((msgGroup) => prefixOf(target.tenant, msgGroup) + target.key);
    return (await this.context.storage.state.get(keys)).map((value) => value !== undefined);
  }

  /** The latest copy in each mailbox that got one. */
  async of(tenant: string, msgGroup: string): Promise<Placement[]> {
    const prefix = prefixOf(tenant, msgGroup);
    const placements: Placement[] = [];
    for await (const [key, value] of scanAll(this.context.storage.state, prefix)) {
      const [stamp, time]: [string, number] = JSON.parse(value);
      placements.push({ mailbox: mailboxOfKey(key.slice(prefix.length)), stamp, time });
    }
    return placements;
  }
}
