import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Session } from "../live/session.ts";
import { Problem } from "../view/layout.tsx";
import { Text } from "../view/text.tsx";

export function SignIn({ problem, onToken }: { problem?: string; onToken(token: string): void }): VNode {
  const [typed, setTyped] = useState("");
  const [slip, setSlip] = useState<string>();
  const submit = (event: Event): void => {
    event.preventDefault();
    if (/^[\w.-]+$/.test(typed.trim())) onToken(typed.trim());
    else setSlip("that is not a token: paste just the one long line that the command printed");
  };
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1 class="brand">AgentBus</h1>
        <Problem error={slip ?? problem} />
        <p>To open the console signed in, run this where the hub runs:</p>
        <pre class="command">agentbus console</pre>
        <label class="field">
          <span>
            Or paste the token from <code>agentbus console --print</code>
          </span>
          <input
            type="password"
            autocomplete="off"
            aria-label="Token"
            required
            value={typed}
            onInput={({ currentTarget }) => setTyped(currentTarget.value)}
          />
        </label>
        <button type="submit" class="primary">
          Sign in
        </button>
      </form>
    </main>
  );
}

export function SwitchOffer({ me, onStay, onSwitch }: { me: Session["me"]; onStay(): void; onSwitch(): void }): VNode {
  return (
    <main class="sign-in">
      <form class="card">
        <h1 class="brand">AgentBus</h1>
        <p>
          This tab is signed in as <Text of={me.sub} />, in the tenant {me.tenant}, and has been handed another token.
          Switch only if you have just run <code>agentbus console</code>.
        </p>
        <button type="button" class="primary" onClick={onStay}>
          Stay signed in
        </button>
        <button type="button" onClick={onSwitch}>
          Switch
        </button>
      </form>
    </main>
  );
}
