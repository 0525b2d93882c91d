import type { AgentBus } from "@agentbus/client/browser";
import { type Output, SIGN_IN_COOKIE } from "@agentbus/protocol";
import { createContext } from "preact";
import { useContext } from "preact/hooks";

const KEY = "agentbus.token";

/** The page is at `console/` under the hub's URL, which may have a proxy's prefix. */
export const HUB_URL = new URL("..", location.href).href;

export interface Session {
  readonly bus: AgentBus;
  readonly me: Output<"whoami">;
  signOut(why?: string): void;
}

export const SessionContext = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  return useContext(SessionContext) as Session;
}

/** A token outlives a reload, but not its tab. */
export function keepToken(token: string | undefined): void {
  if (token) sessionStorage.setItem(KEY, token);
  else sessionStorage.removeItem(KEY);
}

/** The token that `agentbus console` has just handed over, else the one that this tab has kept. */
export function currentToken(): string | undefined {
  const [, handed] = new RegExp(`(?:^|; )${SIGN_IN_COOKIE}=([^;]+)`).exec(document.cookie) ?? [];
  if (handed) {
    // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is missing on plain HTTP
    document.cookie = `${SIGN_IN_COOKIE}=; Max-Age=0`;
    keepToken(handed);
  }
  return sessionStorage.getItem(KEY) ?? undefined;
}
