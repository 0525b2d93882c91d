import { type ActionName, createClient, type Input, type Output } from "@agentbus/client";

export interface Door {
  readonly url: string;
  readonly token: string;
}

type Call = <Name extends ActionName>(action: Name, input: Input<Name>) => Promise<Output<Name>>;

/** Plain HTTP, which unlike the SDK adds no idempotency keys. */
export function overHttp({ url, token }: Door): Call {
  return async <Name extends ActionName>(action: Name, input: Input<Name>) => {
    const response = await fetch(`${url}/graph/bus`, {
      method: "POST",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: JSON.stringify({ action, ...input }),
    });
    if (!response.ok) throw new Error(`${action}: ${await response.text()}`);
    return (await response.json()) as Output<Name>;
  };
}

/** Two agents that the hub has never seen use names that it has never seen. Some tidy up, and others just vanish. */
async function work(call: Call, number: number) {
  const [lead, helper] = [{ agent_id: `lead-${number}` }, { agent_id: `helper-${number}` }];
  const [topic, kind, payload] = [`room.r${number}`, `k${number}`, "x".repeat(1000)];
  const tidies = number % 2 === 0;
  await call("register", { ...helper, capabilities: [kind] });
  await call("subscribe", { ...helper, topic: `${topic}.>` });
  await call("lock", { ...lead, paths: [`src/${number}/**`], lease_ms: 5000 });
  for (const target of [{ topic: `${topic}.news` }, { to: `nobody-${number}` }]) {
    await call("send", { ...lead, ...target, payload });
  }
  const { msg_group } = await call("send", { ...lead, to: helper.agent_id, payload });
  await call("send", { ...helper, to: lead.agent_id, reply_to: msg_group, payload });
  await call("reject", { ...helper, msg_group, reason: "not now" });

  await call("dispatch", { ...lead, kind, objective: payload, max_attempts: 1 });
  const claim = await call("claim", { ...helper, topic: `*.*.cluster.*.${kind}.pending`, lease_ms: 5000 });
  if (!claim.task || !claim.lease) throw new Error(`no task of kind ${kind} to claim`);
  if (!tidies) return;

  await call("complete", { ...helper, task_id: claim.task.task_id, lease: claim.lease, output: payload });
  await call("redrive", { recipient: helper.agent_id });
  await call("unlock", lead);
  await call("unsubscribe", { ...helper, topic: `${topic}.>` });
  for (const agent of [lead, helper]) {
    const { cursor } = await call("receive", agent);
    await call("receive", { ...agent, since: cursor, wait_ms: 10 });
    await call("leave", agent);
  }
}

const KEYED = new Set<ActionName>(["send", "dispatch", "claim"]);

/** One visit, with a connection that is closed on an open wait and feed. One in five works through the SDK, with keys. */
export async function visit(door: Door, number: number, totals: { calls: number; keys: number }) {
  const bus = createClient({ ...door, agent: `watcher-${number}`, retryMs: 0, env: {} });
  const usesSdk = number % 5 === 0;
  const call: Call = usesSdk ? (action, input) => bus.call(action, input) : overHttp(door);
  try {
    await bus.listen({ topic: `room.r${number}.>` });
    bus.receive({ wait_ms: 60_000 }).catch(() => "cut short by the close below");
    await work((action, input) => {
      totals.calls++;
      if (usesSdk && KEYED.has(action)) totals.keys++;
      return call(action, input);
    }, number);
  } finally {
    await bus.close();
  }
}
