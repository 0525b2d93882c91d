import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { href } from "../live/route.ts";
import { Dialog } from "../view/dialog.tsx";
import { Facts } from "../view/layout.tsx";
import { PAGES } from "./pages.ts";

function focusRow(step: number): void {
  const rows = [...document.querySelectorAll<HTMLElement>("main .row-link")];
  rows[Math.max(0, rows.indexOf(document.activeElement as HTMLElement) + step)]?.focus();
}

/** The keyboard's shortcuts, and the button that lists them. */
export function Shortcuts(): VNode {
  const [listed, setListed] = useState(false);

  useEffect(() => {
    let previous = "";
    const pressed = (event: KeyboardEvent): void => {
      const { key, ctrlKey, metaKey, altKey } = event;
      const typing = (event.target as Element).matches("input:not([type=checkbox]), textarea, select");
      if (typing || ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
      const page = previous === "g" ? PAGES.find((each) => each.key === key) : undefined;
      previous = key;
      if (page) location.assign(href(page.path));
      else if (key === "/") document.querySelector<HTMLElement>("main input[type=search]")?.focus();
      else if (key === "j" || key === "k") focusRow(key === "j" ? 1 : -1);
      else if (key === "?") setListed(true);
      else return;
      event.preventDefault();
    };
    addEventListener("keydown", pressed);
    return () => removeEventListener("keydown", pressed);
  }, []);

  const keys = (...names: string[]): VNode[] => names.map((name) => <kbd>{name}</kbd>);
  return (
    <>
      <button type="button" class="quiet" aria-label="Keyboard shortcuts" title="Keys" onClick={() => setListed(true)}>
        <kbd>?</kbd>
      </button>
      {listed && (
        <Dialog title="Keyboard shortcuts" onClose={() => setListed(false)}>
          <Facts
            of={{
              Search: keys("/"),
              "Next, previous": keys("j", "k"),
              "Open, close": keys("Enter", "Esc"),
              ...Object.fromEntries(PAGES.map(({ title, key }) => [title, keys("g", key)])),
            }}
          />
        </Dialog>
      )}
    </>
  );
}
