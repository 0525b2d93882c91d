import type { Message } from "@agentbus/protocol";
import type { VNode } from "preact";
import { href } from "../live/route.ts";
import { Icon } from "./icon.tsx";
import { Payload } from "./payload.tsx";
import { Text } from "./text.tsx";

/** Who sent a message, and where to. */
export function Addressing({ of }: { of: Pick<Message, "sender" | "to" | "topic"> }): VNode {
  return (
    <span class="addressing">
      <Text of={of.sender} />
      <Icon name="arrow" />
      <span class={of.topic === undefined ? undefined : "topic"}>
        <Text of={of.to ?? of.topic} />
      </span>
    </span>
  );
}

export function TraceLink({ id }: { id: string }): VNode {
  return (
    <a class="mono" href={href("trace", { id })} title="Trace this message">
      {id}
    </a>
  );
}

export function MessageBody({ of }: { of: { payload?: unknown; meta?: unknown } }): VNode {
  return (
    <>
      <Payload of={of.payload} />
      {of.meta !== undefined && <Payload of={of.meta} label="Meta" />}
    </>
  );
}
