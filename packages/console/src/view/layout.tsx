import type { BusError } from "@agentbus/protocol";
import type { ComponentChildren, VNode } from "preact";
import type { Live } from "../live/use-live.ts";
import { labelOf } from "./format.ts";
import { Icon, type IconName } from "./icon.tsx";
import { Text } from "./text.tsx";

export interface Parent {
  children?: ComponentChildren;
}

export function Card({ title, aside, children }: Parent & { title?: string; aside?: ComponentChildren }): VNode {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          {aside}
        </header>
      )}
      {children}
    </section>
  );
}

export function Empty({ icon, title, children }: Parent & { icon: IconName; title: string }): VNode {
  return (
    <div class="empty">
      <Icon name={icon} />
      <h3>{title}</h3>
      <p>{children}</p>
    </div>
  );
}

export function Problem({ error }: { error: BusError | string | undefined }): VNode | null {
  if (!error) return null;
  const message = typeof error === "string" ? error : error.message;
  return (
    <p class="notice bad" role="alert">
      <Icon name="warning" />
      <Text of={message.charAt(0).toUpperCase() + message.slice(1)} />
    </p>
  );
}

/** A reading's content once it has come, and otherwise why it has not. */
export function Loaded<Value>(props: { live: Live<Value>; children: (value: Value) => ComponentChildren }): VNode {
  const { value, error } = props.live;
  if (value !== undefined) return <>{props.children(value)}</>;
  if (!error) return <div class="loading" role="progressbar" aria-label="Loading" />;
  if (error.code !== "unavailable") return <Problem error={error} />;
  return (
    <Empty icon="warning" title="Unknown for now">
      This comes back by itself once the hub answers.
    </Empty>
  );
}

const TONES = {
  good: ["online", "up", "done", "acknowledged", "approved", "redrive", "approval"],
  warn: ["paused", "held", "unread", "overdue", "high", "expired", "link_expired", "lease_expired", "discard", "purge"],
  bad: ["down", "failed", "dead_letter", "denied", "denial", "critical", "rejected", "peer_refused", "task_failed"],
  info: ["processing", "connecting", "token", "peer", "commons"],
};

/** The colour of a state, the same on every page. */
export function toneOf(state: string): string {
  return Object.entries(TONES).find(([, states]) => states.includes(state))?.[0] ?? "plain";
}

export function Badge({ of, children }: Parent & { of: string }): VNode {
  return <span class={`badge ${toneOf(of)}`}>{children ?? labelOf(of)}</span>;
}

/** Names and their values, leaving out what has none. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }): VNode {
  return (
    <dl class="facts">
      {Object.entries(of)
        .filter(([, value]) => value !== undefined && value !== "")
        .map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? <Text of={value} /> : value}</dd>
          </div>
        ))}
    </dl>
  );
}
