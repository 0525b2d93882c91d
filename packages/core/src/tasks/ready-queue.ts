import { segmentsOf } from "@agentbus/protocol";
import { getOrAdd } from "../get-or-add.ts";
import { Heap } from "./heap.ts";
import type { Slot } from "./record.ts";

// A tree of tenants and topic segments. Each branch knows the most urgent task beneath it, so a claim descends only
// where its pattern fits and something better than its best so far could be: neither many tasks nor many topics slow it.

const isBefore = (left: Slot, right: Slot): boolean =>
  left.rank === right.rank ? left.record.order < right.record.order : left.rank > right.rank;

const leadsEarlier = (left: Branch, right: Branch): boolean => isBefore(left.best as Slot, right.best as Slot);

class Branch {
  place = -1;
  best: Slot | undefined;
  readonly children = new Map<string, Branch>();
  readonly ranking = new Heap<"place", Branch>("place", leadsEarlier);
  readonly tasks = new Heap<"readyPlace", Slot>("readyPlace", isBefore);
}

/** The tenant, the topic's segments before `pending`, and the scope, by which the policy may also tell tasks apart. */
const pathOf = (tenant: string, topic: string, scope: string): string[] => [
  tenant,
  ...segmentsOf(topic).slice(0, 5),
  scope,
];

const DEPTH = 7;

const pathTo = ({ record }: Slot): string[] => pathOf(record.tenant, record.topic, record.scope);

/** The tasks that could be claimed now, in strict order of priority and then of dispatch. */
export class ReadyQueue {
  readonly #root = new Branch();

  add(slot: Slot): void {
    this.#edit(this.#root, pathTo(slot), 0, (leaf) => leaf.tasks.put(slot));
  }

  delete(slot: Slot): void {
    if (slot.readyPlace < 0) return;
    this.#edit(this.#root, pathTo(slot), 0, (leaf) => leaf.tasks.delete(slot));
    slot.readyPlace = -1;
  }

  #edit(branch: Branch, path: readonly string[], depth: number, edit: (leaf: Branch) => void): void {
    if (depth === DEPTH) {
      edit(branch);
      branch.best = branch.tasks.first;
      return;
    }
    const segment = path[depth] as string;
    const child = getOrAdd(branch.children, segment, () => new Branch());
    this.#edit(child, path, depth + 1, edit);
    if (child.best) branch.ranking.put(child);
    else {
      branch.ranking.delete(child);
      branch.children.delete(segment);
    }
    branch.best = branch.ranking.first?.best;
  }

  /** The first task that fits the pattern and is `allowed`. That is asked of one task per topic and scope at most. */
  first(tenant: string, pattern: string, allowed: (slot: Slot) => boolean): Slot | undefined {
    const path = pathOf(tenant, pattern, "*");
    let found: Slot | undefined;
    const visit = (branch: Branch | undefined, depth: number): boolean => {
      if (!branch?.best || (found && !isBefore(branch.best, found))) return false;
      const segment = path[depth] ?? ">";
      if (depth === DEPTH) found = allowed(branch.best) ? branch.best : found;
      else if (segment === "*" || segment === ">") {
        branch.ranking.explore((child) => visit(child, depth + 1));
      } else visit(branch.children.get(segment), depth + 1);
      return true;
    };
    visit(this.#root, 0);
    return found;
  }
}
