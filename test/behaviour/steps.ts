import type { AgentBus, Input } from "@agentbus/client";
import { expect, vi } from "vitest";
import type { TestHub, TestHubOptions } from "../support/test-hub.ts";

/** Starts a hub on the backend under test. */
export type StartHub = (options?: TestHubOptions) => Promise<TestHub>;

export const range = (length: number) => Array.from({ length }, (_, index) => index);

export const payloads = ({ messages }: { messages: { payload: unknown }[] }) => messages.map(({ payload }) => payload);

/** Sends one message per payload, all in one tick. */
export const sendAll = (bus: AgentBus, target: Omit<Input<"send">, "payload">, values: unknown[]) =>
  Promise.all(values.map((payload) => bus.send({ ...target, payload })));

/** Reads and acknowledges everything, and gives the payloads. */
export async function drain(bus: AgentBus) {
  const all: unknown[] = [];
  for (let batch = await bus.receive(); batch.messages.length > 0; batch = await bus.receive({ since: batch.cursor })) {
    all.push(...payloads(batch));
  }
  return all;
}

/** Resolves once the hub has every call that was made on this connection so far. */
export const reached = (bus: AgentBus) => bus.call("whoami", {});

export const refusal = (code: string, message: RegExp | string = "") => ({
  code,
  message: expect.stringMatching(message),
});

export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 30_000, interval: 20 });
