import { BusError, foldName, formatTime, MINUTE, type Output, type Parsed, quote } from "@agentbus/protocol";
import type { Actor } from "../caller.ts";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import type { Lock, Target } from "./locks.ts";

const DEFAULT_LEASE_MS = 30 * MINUTE;
const NAMED_CONFLICTS = 3;

function targetsOf({ name, paths = [], project }: Parsed<"unlock">): Target[] {
  return [...(name === undefined ? [] : [{ name }]), ...paths.map((path) => ({ path, project }))];
}

export function lockHandlers({ context, locks, waiters }: Parts): Handlers<"lock" | "unlock" | "list_locks"> {
  const { clock, limits } = context;
  const waitKey = ({ tenant }: Actor): string => `locks/${tenant}`;

  function view(lock: Lock): Output<"lock">["locks"][number] {
    const { name, path, project, holder, note, since } = lock.stored;
    return { name, path, project, holder, note, since: formatTime(since), expires: formatTime(locks.expiryOf(lock)) };
  }

  const timeToFree = (others: readonly Lock[]): number =>
    Math.max(...others.map((lock) => locks.expiryOf(lock))) - clock.now();

  function conflict(others: readonly Lock[]): BusError {
    const named = others.slice(0, NAMED_CONFLICTS).map(view);
    const held = named.map(
      ({ name, path, holder, expires }) => `${quote(holder)} holds ${quote(name ?? path)} until ${expires}`,
    );
    const rest = others.length > named.length ? `, and ${others.length - named.length} more locks conflict` : "";
    return new BusError("conflict", `${held.join(", ")}${rest}: ask the holder to unlock, or wait with wait_ms`, {
      retryAfterMs: timeToFree(others),
    });
  }

  return {
    async lock(input, actor, signal) {
      const { note, lease_ms = DEFAULT_LEASE_MS, wait_ms = 0 } = input;
      const targets = targetsOf(input);
      if (targets.length === 0) throw new BusError("invalid_request", 'nothing to lock: give "name", or "paths"');
      const conflicts = (): Lock[] =>
        locks.live(actor.tenant, targets).filter(({ stored }) => stored.holder !== actor.agent);
      const deadline = clock.now() + Math.min(wait_ms, limits.wait_ms);
      for (let others = conflicts(); others.length > 0; others = conflicts()) {
        // A lease that runs out wakes nobody, so the wait ends when the first one would.
        const until = Math.min(deadline, ...others.map((lock) => locks.expiryOf(lock)));
        if (clock.now() >= deadline) throw conflict(others);
        const before = others.length;
        const options = { keys: [waitKey(actor)], ms: until - clock.now(), signal };
        const left = await waiters.until(
          async () => conflicts().length,
          (count) => count < before,
          options,
        );
        const isCutShort = left >= before && clock.now() < until - 1;
        if (signal?.aborted || isCutShort) throw conflict(others);
      }
      return { locks: (await locks.take(actor, targets, note, lease_ms)).map(view) };
    },

    async unlock(input, actor) {
      try {
        return { released: await locks.release(actor, targetsOf(input)) };
      } finally {
        waiters.wake(waitKey(actor));
      }
    },

    list_locks(input, { tenant }) {
      const { holder, project, limit } = input;
      const inProject = (own: string | undefined): boolean => !own || !project || foldName(own) === foldName(project);
      const found = locks
        .live(tenant, targetsOf(input))
        .filter(({ stored }) => (holder ?? stored.holder) === stored.holder && inProject(stored.project));
      return { locks: found.slice(0, limit).map(view), total: found.length };
    },
  };
}
