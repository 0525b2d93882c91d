import type { AgentBus } from "@agentbus/client/browser";
import type { BusError } from "@agentbus/protocol";
import { useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { asBusError, refreshAll } from "./use-live.ts";

export interface Action {
  readonly busy: boolean;
  readonly error?: BusError;
  run(change: (bus: AgentBus) => Promise<unknown>): void;
}

/** Something that the operator does: one at a time, and with every reading renewed afterwards. */
export function useAction(): Action {
  const { bus } = useSession();
  const [state, setState] = useState<Omit<Action, "run">>({ busy: false });
  return {
    ...state,
    run(change) {
      if (state.busy) return;
      setState({ busy: true });
      void change(bus)
        .then(
          () => setState({ busy: false }),
          (error) => setState({ busy: false, error: asBusError(error) }),
        )
        .then(refreshAll);
    },
  };
}
