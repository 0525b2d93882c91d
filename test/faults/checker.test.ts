import { AgentBus, BusError, type Input, type Message, type Output } from "@agentbus/client";
import { expect, test } from "vitest";
import { startPair } from "../federation/mesh.ts";
import { startTestHub } from "../support/test-hub.ts";
import { type LoadOptions, type Site, startLoad } from "./index.ts";

type Send = (input: Input<"send">) => Promise<Output<"send">>;

/** A fault between the load and a real hub. */
interface Plant {
  /** Stands in for the tenth send. */
  send?(input: Input<"send">, real: Send): Promise<object>;
  /** Rewrites each batch that a reader gets. */
  mail?(messages: Message[]): Message[];
}

async function reportWith(plant: Plant, options: Partial<LoadOptions> = {}) {
  const hub = await startTestHub();
  let sends = 0;
  const client = () => {
    const real = hub.client();
    async function call(action: string, input: object) {
      if (action === "send" && ++sends === 10 && plant.send) {
        return { ok: true as const, ...(await plant.send(input as Input<"send">, (each) => real.send(each))) };
      }
      const reply = await real.call(action as "receive", input);
      if (action === "receive" && plant.mail) reply.messages = plant.mail(reply.messages);
      return { ok: true as const, ...reply };
    }
    return new AgentBus({ call, listen: (input) => real.listen(input), close: () => real.close() });
  };
  const load = await startLoad({ sites: [{ client }], ...options });
  await load.more("accepted", 100);
  return { load, ...(await load.finish()) };
}

const kindsWith = async (plant: Plant, options?: Partial<LoadOptions>) => [
  ...new Set((await reportWith(plant, options)).anomalies.map(({ kind }) => kind)),
];

const noAnswer = new BusError("unavailable", "planted");

test("a sound hub passes, with direct and topic traffic", async () => {
  const { anomalies, accepted, load } = await reportWith({});
  expect(anomalies).toEqual([]);
  expect(accepted).toBeGreaterThan(100);
  const mail = [...load.history.mail.values()].flat();
  expect(new Set(mail.map(({ topic }) => topic))).toEqual(new Set([undefined, load.topic]));
});

test("it finds a message that was accepted and not stored", async () => {
  expect(await kindsWith({ send: async () => ({ msg_group: "planted" }) })).toEqual(["lost"]);
});

test("it reports loss, and does not hang, when mail never comes", async () => {
  expect(await kindsWith({ mail: () => [] }, { drainMs: 3000 })).toEqual(["lost"]);
});

test("it finds a message that nobody sent", async () => {
  const send: Plant["send"] = async (input, real) => {
    const [reply] = await Promise.all([real(input), real({ ...input, payload: "forged", idempotency_key: "other" })]);
    return reply;
  };
  expect(await kindsWith({ send })).toEqual(["never sent"]);
});

test("it finds a message under another sender's name", async () => {
  const send: Plant["send"] = (input, real) => real({ ...input, agent_id: "mallory" });
  expect(await kindsWith({ send })).toEqual(["never sent", "lost"]);
});

test("it finds a refused message that arrived", async () => {
  const send: Plant["send"] = (input, real) =>
    real(input).then(() => Promise.reject(new BusError("mailbox_full", "planted")));
  expect(await kindsWith({ send })).toEqual(["refused but delivered"]);
});

test.each(["none", "after-unknown"] as const)("it finds a copy that no doubt explains (%s)", async (duplicates) => {
  expect(await kindsWith({ mail: (all) => [...all, ...all.slice(0, 1)] }, { duplicates })).toEqual(["duplicate"]);
});

/** The tenth send is stored but gets no answer, and its readers get a second copy as `copy` makes it. */
function copyAfterDoubt(copy: (message: Message) => Message): Plant {
  let doubted: unknown;
  return {
    async send(input, real) {
      doubted = input.payload;
      await real(input);
      throw noAnswer;
    },
    mail: (all) => all.flatMap((message) => (message.payload === doubted ? [message, copy(message)] : [message])),
  };
}

test("a copy after a try in doubt passes on a broker alone, and only with the same id", async () => {
  const broker = { duplicates: "after-unknown" } as const;
  const same = (message: Message) => message;
  const renamed = (message: Message) => ({ ...message, msg_group: "planted" });
  expect(await kindsWith(copyAfterDoubt(same), broker)).toEqual([]);
  expect(await kindsWith(copyAfterDoubt(same))).toEqual(["duplicate"]);
  expect(await kindsWith(copyAfterDoubt(renamed), broker)).toEqual(["changed id"]);
});

test("a hub of a mesh may give a peer's message once more for each try that it left in doubt", async () => {
  async function copiesRefused(terms: Partial<Site>, doubts: number) {
    const { berlin, paris } = await startPair();
    const sites = [
      { hubId: "berlin", client: berlin.client },
      { hubId: "paris", client: paris.client, relayDoubts: () => doubts, ...terms },
    ];
    const load = await startLoad({ sites, writers: 1, readers: 2, duplicates: "after-unknown" });
    await load.more("accepted", 20);
    await load.verify();
    const mail = [...load.history.mail.values()].at(-1) as Message[];
    mail.push(...mail.slice(0, 1), ...mail.slice(0, 1));
    // The writer's own doubts excuse nothing at another hub.
    for (const send of load.history.sends.values()) send.doubts = 5;
    return load.anomalies().length;
  }
  const found = await Promise.all([
    copiesRefused({}, 2),
    copiesRefused({}, 1),
    copiesRefused({ duplicates: "none" }, 2),
  ]);
  expect(found).toEqual([0, 1, 2]);
});

test("a message in doubt may be missing, or arrive at the place of its retry", async () => {
  const { anomalies, doubts } = await reportWith({ send: () => Promise.reject(noAnswer) });
  expect({ anomalies, doubts }).toEqual({ anomalies: [], doubts: 1 });
});

test("it finds messages out of order", async () => {
  expect(await kindsWith({ mail: (all) => all.toReversed() })).toEqual(["out of order"]);
});

test("verify throws with the seed", async () => {
  const hub = await startTestHub();
  const load = await startLoad({ sites: [hub], seed: 7 });
  await hub.owner.send({ topic: load.topic, payload: "forged" });
  await expect(load.verify()).rejects.toThrow(/FAULT_SEED=7 .*\nnever sent at reader0/);
});
