import { createBrowserClient } from "@agentbus/client/browser";
import { hasRole } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { currentToken, HUB_URL, keepToken, type Session, SessionContext } from "../live/session.ts";
import { asBusError } from "../live/use-live.ts";
import { Frame } from "./frame.tsx";
import { SignIn } from "./sign-in.tsx";

interface State {
  token?: string;
  session?: Session;
  problem?: string;
}

export function App(): VNode {
  const [{ token, session, problem }, setState] = useState<State>(() => ({ token: currentToken() }));

  useEffect(() => {
    if (!token) return;
    // Readings are repeated anyway, and a change that may have been made is the operator's to repeat.
    const bus = createBrowserClient({ url: HUB_URL, token, retryMs: 0 });
    const signOut = (why?: string): void => {
      keepToken(undefined);
      setState({ problem: why });
    };
    bus.call("whoami", {}).then(
      (me) => {
        if (!hasRole(me.roles, "operator")) return signOut("the console needs a token with the operator role");
        keepToken(token);
        setState({ token, session: { bus, me, signOut } });
      },
      (error) => {
        const { code, message } = asBusError(error);
        if (code === "unavailable") setState({ problem: message });
        else signOut(message);
      },
    );
    return () => void bus.close();
  }, [token]);

  if (token && !session) return <div class="loading" role="progressbar" aria-label="Signing in" />;
  if (!session) return <SignIn problem={problem} onToken={(given) => setState({ token: given })} />;
  return (
    <SessionContext.Provider value={session}>
      <Frame />
    </SessionContext.Provider>
  );
}
