import { getOrAdd } from "../get-or-add.ts";
import type { Submission } from "./intake.ts";
import type { Receipt } from "./once.ts";

/** What became of one tenant's messages of one kind. */
export interface Outcomes {
  accepted: number;
  duplicate: number;
  refused: number;
  /** Copies put in agents' mailboxes. */
  delivered: number;
}

export type Tally = ReadonlyMap<string, Record<"direct" | "topic", Outcomes>>;

const none = (): Outcomes => ({ accepted: 0, duplicate: 0, refused: 0, delivered: 0 });
const noneOfEither = (): Record<"direct" | "topic", Outcomes> => ({ direct: none(), topic: none() });

/** Adds up a batch by tenant, so that those who watch are told once for a commit. No receipt means a refusal. */
export function tally(batch: readonly { submission: Submission; receipt?: Receipt }[]): Tally {
  const tenants = new Map<string, ReturnType<typeof noneOfEither>>();
  for (const { submission, receipt } of batch) {
    const kinds = getOrAdd(tenants, submission.tenant, noneOfEither);
    const outcomes = submission.header.topic === undefined ? kinds.direct : kinds.topic;
    if (!receipt) outcomes.refused++;
    else if (receipt.duplicate) outcomes.duplicate++;
    else {
      outcomes.accepted++;
      outcomes.delivered += receipt.delivered.length;
    }
  }
  return tenants;
}
