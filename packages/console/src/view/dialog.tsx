import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Icon } from "./icon.tsx";
import type { Parent } from "./layout.tsx";

interface DialogProps extends Parent {
  title: string;
  /** A drawer stands at the side, and is for reading. */
  drawer?: boolean;
  onClose(): void;
}

/** The browser's own modal dialog, which holds the focus, closes on Escape and then gives the focus back. */
export function Dialog({ title, drawer, onClose, children }: DialogProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => void setTimeout(() => opener?.focus());
  }, []);
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: a click on the backdrop does what Escape does
    <dialog
      ref={dialog}
      class={drawer ? "drawer" : "modal"}
      aria-label={title}
      onClose={onClose}
      onClick={({ target }) => drawer && target === dialog.current && onClose()}
    >
      <div class="sheet">
        <header>
          <h2>{title}</h2>
          <button type="button" class="quiet" aria-label="Close" onClick={onClose}>
            <Icon name="close" />
          </button>
        </header>
        {children}
      </div>
    </dialog>
  );
}
