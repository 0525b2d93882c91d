import type { BrokerContext, Fence } from "../backend.ts";
import { brokerName } from "../broker/names.ts";
import type { GroupOffset, KafkaClient, Producer } from "./client.ts";

/** Commits offsets for groups that it has not joined. */
export interface Committer {
  commit(group: string, offsets: readonly GroupOffset[]): Promise<void>;
  /** The commits so far count once this resolves. */
  finish(): Promise<void>;
  /** Called after any failure. */
  reset(): void;
}

/**
 * Kafka takes a plain commit from anyone, so replicas commit in transactions under one id. Claiming that id makes Kafka
 * refuse whoever had it before. The lease is confirmed after the claim: a former holder's claim is then either older
 * than its successor's, or never used.
 */
class FencedCommitter implements Committer {
  #producer: Producer | undefined;
  #open = false;

  constructor(
    private readonly client: KafkaClient,
    private readonly transactionalId: string,
    private readonly fence: Fence,
  ) {}

  async commit(group: string, offsets: readonly GroupOffset[]): Promise<void> {
    this.#producer ??= await this.#claim();
    this.#open = true;
    await this.client.commitInTransaction(this.#producer, group, offsets);
  }

  async finish(): Promise<void> {
    if (this.#producer && this.#open) await this.client.endTransaction(this.#producer);
    this.#open = false;
  }

  /** The next claim aborts whatever is open. */
  reset(): void {
    this.#producer = undefined;
    this.#open = false;
  }

  async #claim(): Promise<Producer> {
    // This first check only spares a successor from having to claim again.
    await this.fence.confirm();
    const producer = await this.client.claimProducer(this.transactionalId);
    await this.fence.confirm();
    return producer;
  }
}

export function committerFor(client: KafkaClient, { hubId, fence }: Pick<BrokerContext, "hubId" | "fence">): Committer {
  if (fence) return new FencedCommitter(client, brokerName([hubId, "agent_bus_holder"]), fence);
  return { commit: (group, offsets) => client.commit(group, offsets), finish: async () => {}, reset: () => {} };
}
