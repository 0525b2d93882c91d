import type { AgentBus } from "@agentbus/client/browser";
import { BusError, errorMessage, SECOND } from "@agentbus/protocol";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";

const USUAL_PAUSE_MS = 2 * SECOND;
/** A reading that has taken this long makes the one before it stale. */
const LATE_MS = 6 * SECOND;
/** A costly reading is repeated less often, so that a watched hub spends at most about a tenth of its time on it. */
const PAUSE_PER_COST = 10;
const LONGEST_PAUSE_MS = 60 * SECOND;

/** With neither, it is loading. There is never both: a value that could not be renewed is unknown. */
export interface Live<Value> {
  value?: Value;
  error?: BusError;
}

const changes = new EventTarget();

/** Has every reading taken again now, after the operator has changed something. */
export function refreshAll(): void {
  changes.dispatchEvent(new Event("change"));
}

export function asBusError(error: unknown): BusError {
  return error instanceof BusError ? error : new BusError("internal", errorMessage(error));
}

/** Why the hub refused the token. Its remedy is left out, since that is an agent's and the sign-in page gives its own. */
export function whyRefused({ message }: BusError): string {
  return message.replace(/: [^:]*$/, "");
}

/** Reads from the hub, again and again while the tab is visible, and afresh whenever `inputs` change. */
export function useLive<Value>(
  read: (bus: AgentBus) => Promise<Value>,
  inputs: unknown[],
  pauseMs = USUAL_PAUSE_MS,
): Live<Value> {
  const { bus, signOut } = useSession();
  const key = JSON.stringify(inputs);
  const [live, setLive] = useState<Live<Value> & { key?: string }>({});

  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let latest = 0;
    let known = false;
    async function take(): Promise<void> {
      clearTimeout(timer);
      const turn = ++latest;
      const started = performance.now();
      const late = new BusError("unavailable", "the hub is not answering");
      if (known) timer = setTimeout(() => setLive({ key, error: late }), LATE_MS);
      const result: Live<Value> = await read(bus).then(
        (value) => ({ value }),
        (error) => ({ error: asBusError(error) }),
      );
      if (turn !== latest) return;
      clearTimeout(timer);
      if (result.error?.code === "unauthenticated") return signOut(whyRefused(result.error));
      known = !result.error;
      setLive({ key, ...result });
      const rest = Math.min((performance.now() - started) * PAUSE_PER_COST, LONGEST_PAUSE_MS);
      timer = setTimeout(again, known ? Math.max(pauseMs, rest) : USUAL_PAUSE_MS);
    }
    const again = (): void => void (document.hidden || take());
    const ended = new AbortController();
    changes.addEventListener("change", again, { signal: ended.signal });
    document.addEventListener("visibilitychange", again, { signal: ended.signal });
    void take();
    return () => {
      latest++;
      clearTimeout(timer);
      ended.abort();
    };
  }, [bus, key]);

  return live.key === key ? live : {};
}
