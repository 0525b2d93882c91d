import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { hrefWith, type Params, setParams } from "../live/route.ts";
import { labelOf, whole } from "./format.ts";
import { Icon } from "./icon.tsx";

const TYPING_MS = 250;

interface FilterProps {
  name: string;
  params: Params;
  label: string;
}

/** A box that sets one parameter of the page, once the typing pauses. */
export function Search({ name, params, label, delayMs = TYPING_MS }: FilterProps & { delayMs?: number }): VNode {
  const input = useRef<HTMLInputElement>(null);
  const typing = useRef<ReturnType<typeof setTimeout> | undefined>(undefined);
  const given = params[name] ?? "";
  useEffect(() => {
    if (input.current && !typing.current && input.current.value.trim() !== given) input.current.value = given;
  }, [given]);
  useEffect(() => () => clearTimeout(typing.current), []);
  const typed = (): void => {
    clearTimeout(typing.current);
    typing.current = setTimeout(() => {
      typing.current = undefined;
      setParams({ [name]: input.current?.value.trim(), from: undefined });
    }, delayMs);
  };
  return (
    <label class="search">
      <Icon name="search" />
      <input ref={input} type="search" aria-label={label} placeholder={label} spellcheck={false} onInput={typed} />
    </label>
  );
}

type ChoiceProps = FilterProps & { options: readonly string[]; counts?: Record<string, number> };

/** One of a few values for a parameter, or all of them. */
export function Choice({ name, params, label, options, counts }: ChoiceProps): VNode {
  const total = counts && Object.values(counts).reduce((sum, count) => sum + count, 0);
  return (
    <nav class="choice" aria-label={label}>
      {[undefined, ...options].map((option) => (
        <a key={option} href={hrefWith({ [name]: option, from: undefined })} aria-current={params[name] === option}>
          {labelOf(option ?? "all")}
          {counts && <span class="count">{whole((option ? counts[option] : total) ?? 0)}</span>}
        </a>
      ))}
    </nav>
  );
}
