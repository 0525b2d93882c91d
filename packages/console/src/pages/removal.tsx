import type { Input, Output } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { useAction } from "../live/use-action.ts";
import { useLive } from "../live/use-live.ts";
import { Dialog } from "../view/dialog.tsx";
import { counted, labelOf, whole } from "../view/format.ts";
import { Facts, Loaded, Problem } from "../view/layout.tsx";

export interface Removal {
  how: "redrive" | "discard";
  which: Input<"redrive">;
}

const EFFECTS = { redrive: "will go back to where it came from.", discard: "will be deleted for good." };

/** Shows what a dry run found, and then acts on just that: letters that arrive meanwhile are left alone. */
export function RemovalDialog({ how, which, onClose }: Removal & { onClose(outcome?: string): void }): VNode {
  const { busy, error, run } = useAction();
  const seen = useMemo<{ preview?: Output<"redrive"> }>(() => ({}), []);
  const live = useLive(async (bus) => (seen.preview ??= await bus.call(how, { ...which, dry_run: true })), []);
  const confirm = ({ up_to }: Output<"redrive">): void =>
    run(async (bus) => {
      const { count, failed } = await bus.call(how, { ...which, up_to });
      const left = failed[0] ? ` Some were left: ${failed[0].error}.` : "";
      onClose(`${how === "redrive" ? "Redrove" : "Discarded"} ${counted(count, "dead letter")}.${left}`);
    });
  return (
    <Dialog title={labelOf(how)} onClose={() => onClose()}>
      <Loaded live={live}>
        {(preview) => (
          <>
            <p>
              <strong>{counted(preview.count, "dead letter")}</strong>
              {preview.count > 0 ? `. Each ${EFFECTS[how]}` : " to act on."}
            </p>
            <Facts
              of={{ Reason: which.reason && labelOf(which.reason), Recipient: which.recipient, Containing: which.text }}
            />
            <Problem error={error ?? (preview.failed[0] && `some will be left: ${preview.failed[0].error}`)} />
            <div class="toolbar">
              <button type="button" class="end" onClick={() => onClose()}>
                Cancel
              </button>
              <button
                type="button"
                class={how === "discard" ? "primary bad" : "primary"}
                disabled={busy || preview.count === 0}
                onClick={() => confirm(preview)}
              >
                {busy ? "Working…" : `${labelOf(how)} ${whole(preview.count)}`}
              </button>
            </div>
          </>
        )}
      </Loaded>
    </Dialog>
  );
}
