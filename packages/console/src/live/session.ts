import type { AgentBus } from "@agentbus/client/browser";
import type { Output } from "@agentbus/protocol";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

const KEY = "agentbus.token";
const HANDED_KEY = "agentbus.handed";

/** The page is at `console/` under the hub's URL, which may have a proxy's prefix. */
export const HUB_URL = new URL("..", location.href).href;

export interface Session {
  readonly bus: AgentBus;
  readonly me: Output<"whoami">;
  /** Forgets the token. */
  signOut(why?: string): void;
  /** Goes offline and signs out, first revoking a token that was made for this tab. */
  leave(): Promise<void>;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return useContext(SessionContext) as Session;
}

export interface Pass {
  readonly token: string;
  /** Made for this tab by `agentbus console`. A pasted token may be in use elsewhere. */
  readonly handed?: boolean;
}

/** A pass outlives a reload, but not its tab. */
export function keepPass(pass: Pass | undefined): void {
  for (const key of [KEY, HANDED_KEY]) sessionStorage.removeItem(key);
  if (pass) sessionStorage.setItem(KEY, pass.token);
  if (pass?.handed) sessionStorage.setItem(HANDED_KEY, "yes");
}

export function keptPass(): Pass | undefined {
  const token = sessionStorage.getItem(KEY);
  return token ? { token, handed: sessionStorage.getItem(HANDED_KEY) !== null } : undefined;
}

/** Takes what `agentbus console` has just handed over out of the page, and the form's post out of the history. */
export function takeHandedPass(): Pass | undefined {
  const holder = document.querySelector<HTMLMetaElement>("meta[name=token]");
  if (!holder) return undefined;
  holder.remove();
  history.replaceState(null, "", "./");
  return { token: holder.content, handed: true };
}

export async function endPass(bus: AgentBus, { token, handed }: Pass): Promise<void> {
  await bus.call("leave", {}).catch(() => {});
  if (!handed) return;
  const [, claims = ""] = token.split(".");
  const { jti } = JSON.parse(atob(claims.replaceAll("-", "+").replaceAll("_", "/")));
  await bus.call("revoke_token", { id: jti });
}
