import type { AgentBus } from "@agentbus/client";
import { DEFAULT_LIMITS, KIB, type Limits } from "@agentbus/protocol";
import { expect, test } from "vitest";
import { refusal } from "../behaviour/steps.ts";
import { granted } from "./granted.ts";
import { heapOf, runHub } from "./hub-steps.ts";
import { describeOnLinux } from "./machine.ts";

const TEXT = "x".repeat(KIB);
const MORE = 20_000;

const CASES: [
  limit: keyof Limits,
  heapMib: number,
  code: string,
  call: (owner: AgentBus, n: number) => Promise<unknown>,
][] = [
  ["mailbox_messages", 200, "mailbox_full", (owner) => owner.send({ to: "bob", payload: TEXT })],
  ["tenant_agents", 200, "too_large", (owner, n) => owner.as(`agent${n}`).register({ capabilities: ["review"] })],
  ["tenant_mailboxes", 400, "mailbox_full", (owner, n) => owner.send({ to: `agent${n}`, payload: TEXT })],
  [
    "tenant_subscriptions",
    400,
    "too_large",
    (owner, n) => owner.as(`agent${n % 1000}`).subscribe({ topic: `builds.${n}.*.done` }),
  ],
  ["tenant_tasks", 1000, "too_large", (owner) => owner.dispatch({ objective: "work" })],
];

describeOnLinux("at the default limits", () => {
  test.each(CASES)(
    "%s is reached within a heap of %i MiB, and holds after a kill",
    { timeout: 900_000 },
    async (limit, heapMib, code, call) => {
      const hub = await runHub(heapOf(heapMib));
      const most = DEFAULT_LIMITS[limit];
      const refused = refusal(code, `limit of ${most}`);
      const owner = hub.client();
      expect(await granted(most + MORE, (n) => call(owner, n), refused)).toBe(most);
      console.log(`${limit}: at most ${Math.round(hub.peakMib())} MiB resident`);
      await hub.restart();
      await expect(call(hub.client(), most)).rejects.toMatchObject(refused);
    },
  );
});
