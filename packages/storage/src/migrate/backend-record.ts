import { DEFAULT_TENANT } from "@agentbus/protocol";
import type { Backend } from "../settings.ts";
import { type StateStore, type StateWrite, scanAll } from "../state-store.ts";

// What a home's state store remembers about its logs.

const CURRENT = "logs/current";
const LEFTOVERS = "logs/leftovers/";
const TENANTS = "logs/tenants/";

export interface CurrentBackend {
  readonly backend: Backend;
  /** The id that the hub had there. A broker keeps its mail under that name. */
  readonly hubId: string;
  /** The hub stopped cleanly with nothing unread, so it can leave a broker that is no longer there. */
  readonly empty?: boolean;
}

export async function currentBackend(state: StateStore): Promise<CurrentBackend | undefined> {
  const [stored] = await state.get([CURRENT]);
  return stored === undefined ? undefined : JSON.parse(stored);
}

export function noteCurrent(current: CurrentBackend): StateWrite {
  return { key: CURRENT, value: JSON.stringify(current) };
}

/** Marks a backend's mailboxes as mere copies: of a migration that has not finished, or of mail that has moved on. */
export function noteLeftovers(backend: Backend): StateWrite {
  return { key: LEFTOVERS + backend, value: "" };
}

export function noteNoLeftovers(backend: Backend): StateWrite {
  return { key: LEFTOVERS + backend, value: null };
}

export async function backendsWithLeftovers(state: StateStore): Promise<Backend[]> {
  return (await namesUnder(state, LEFTOVERS)) as Backend[];
}

/** A log cannot list the tenants that it has only a journal for. */
export function noteTenant(tenant: string): StateWrite {
  return { key: TENANTS + tenant, value: "" };
}

export async function notedTenants(state: StateStore): Promise<Set<string>> {
  return new Set([DEFAULT_TENANT, ...(await namesUnder(state, TENANTS))]);
}

async function namesUnder(state: StateStore, prefix: string): Promise<string[]> {
  const names: string[] = [];
  for await (const [key] of scanAll(state, prefix)) names.push(key.slice(prefix.length));
  return names;
}
