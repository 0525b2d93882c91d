import { KIB, stringify } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { whole } from "./format.ts";
import { Text, visible } from "./text.tsx";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"(?:\s*:)?|[{[]\s*[}\]]|[{}[\],]|[^\s{}[\],"]+/g;
/** Past this, colours would cost an element for each of a hundred thousand tokens. */
const LONGEST_COLOURED = 32 * KIB;
const EXCERPT = 240;

/** Indents JSON by its tokens. Parsing it would round numbers, and drop or reorder keys. */
function laidOut(json: string): (string | VNode)[] {
  let depth = 0;
  const newLine = (): string => `\n${"  ".repeat(depth)}`;
  return (json.match(TOKEN) ?? []).map((token) => {
    if (token === "{" || token === "[") return ++depth && token + newLine();
    if (token === "}" || token === "]") return --depth >= 0 && newLine() + token;
    if (token === ",") return token + newLine();
    if (token.endsWith(":")) return <span class="json-key">{visible(token)} </span>;
    return <span class={token.startsWith('"') ? "json-string" : "json-scalar"}>{visible(token)}</span>;
  }) as (string | VNode)[];
}

const textIn = (json: string): string | undefined => (json.startsWith('"') ? JSON.parse(json) : undefined);

/** The start of a payload, on one line. */
export function Excerpt({ of }: { of: unknown }): VNode {
  const json = stringify(of);
  const text = textIn(json);
  return (
    <span class={text === undefined ? "excerpt mono" : "excerpt"}>
      <Text of={(text ?? json).slice(0, EXCERPT)} />
    </span>
  );
}

/** A whole payload: text as text and JSON indented, or at a click exactly as it was sent. */
export function Payload({ of, label = "Payload" }: { of: unknown; label?: string }): VNode {
  const json = stringify(of);
  const [asSent, setAsSent] = useState(false);
  const body = useMemo(() => {
    const text = asSent ? json : textIn(json);
    return text === undefined && json.length <= LONGEST_COLOURED ? laidOut(json) : visible(text ?? json);
  }, [json, asSent]);
  return (
    <figure class="payload" aria-label={label}>
      <figcaption>
        <span>{label}</span>
        <span class="faint">{whole(new Blob([json]).size)} bytes</span>
        <button type="button" class="quiet" aria-pressed={asSent} onClick={() => setAsSent(!asSent)}>
          As sent
        </button>
        {navigator.clipboard && (
          <button type="button" class="quiet" onClick={() => navigator.clipboard.writeText(json)}>
            Copy
          </button>
        )}
      </figcaption>
      <pre>{body}</pre>
    </figure>
  );
}
