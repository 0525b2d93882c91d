import { createBrowserClient } from "@agentbus/client/browser";
import { hasRole } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import {
  endPass,
  HUB_URL,
  keepPass,
  keptPass,
  type Pass,
  type Session,
  SessionContext,
  takeHandedPass,
} from "../live/session.ts";
import { asBusError, whyRefused } from "../live/use-live.ts";
import { Frame } from "./frame.tsx";
import { SignIn, SwitchOffer } from "./sign-in.tsx";

interface State {
  pass?: Pass;
  /** Handed to a tab that was signed in already. Any site can do that, so the operator decides. */
  offered?: Pass;
  session?: Session;
  problem?: string;
}

function firstState(): State {
  const [kept, handed] = [keptPass(), takeHandedPass()];
  return kept ? { pass: kept, offered: handed } : { pass: handed };
}

export function App(): VNode {
  const [{ pass, offered, session, problem }, setState] = useState(firstState);

  useEffect(() => {
    if (!pass) return;
    // Readings are repeated anyway, and a change that may have been made is the operator's to repeat.
    const bus = createBrowserClient({ url: HUB_URL, token: pass.token, retryMs: 0 });
    const signOut = (why?: string): void => {
      keepPass(undefined);
      setState({ problem: why });
    };
    const leave = (): Promise<void> =>
      endPass(bus, pass).then(
        () => signOut(),
        (error) =>
          signOut(
            `signed out, but the token may still be valid (${asBusError(error).message}): end it with agentbus token revoke`,
          ),
      );
    bus.call("whoami", {}).then(
      (me) => {
        if (!hasRole(me.roles, "operator")) return signOut("the console needs a token with the operator role");
        keepPass(pass);
        setState({ pass, offered, session: { bus, me, signOut, leave } });
      },
      (error) => {
        const refusal = asBusError(error);
        if (refusal.code === "unavailable") setState({ problem: refusal.message });
        else signOut(refusal.code === "unauthenticated" ? whyRefused(refusal) : refusal.message);
      },
    );
    return () => void bus.close();
  }, [pass]);

  if (pass && !session) return <div class="loading" role="progressbar" aria-label="Signing in" />;
  if (!session) return <SignIn problem={problem} onToken={(token) => setState({ pass: { token } })} />;
  if (offered) {
    return (
      <SwitchOffer
        me={session.me}
        onStay={() => setState({ pass, session })}
        onSwitch={() => setState({ pass: offered })}
      />
    );
  }
  return (
    <SessionContext.Provider value={session}>
      <Frame />
    </SessionContext.Provider>
  );
}
