import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { drain, range, sendAll } from "../behaviour/steps.ts";
import { SEED } from "../faults/index.ts";
import {
  COMMONS,
  link,
  linkBecomes,
  linkStatus,
  type MeshHub,
  proxyTo,
  settled,
  startHubs,
  subscriber,
  take,
} from "./mesh.ts";

const TRANSIT = { transit: true };
const HUBS = 5;
const news = { topic: "news", ...COMMONS };

/** A link between two hubs: whether it is transit at each end, and whether the second only dials out. */
interface Edge {
  ends: [number, number];
  transit: [boolean, boolean];
  dialsOut: boolean;
}

const PAIRS = range(HUBS).flatMap((second) => range(second).map((first): [number, number] => [first, second]));
const transitEdges = (pairs: [number, number][]) =>
  pairs.map((ends): Edge => ({ ends, transit: [true, true], dialsOut: false }));

const mostlyTrue = fc.nat(4).map((value) => value > 0);
const terms = fc.record({ transit: fc.tuple(mostlyTrue, mostlyTrue), dialsOut: fc.boolean() });
const topology = fc
  .tuple(
    ...PAIRS.map((ends) =>
      fc.option(
        terms.map((drawn): Edge => ({ ends, ...drawn })),
        { freq: 3 },
      ),
    ),
  )
  .map((edges) => edges.filter((edge) => edge !== null));

/** The rule, stated afresh: a hub's neighbours, and whatever links that are transit at both ends lead to. */
function reachedFrom(origin: number, edges: Edge[]) {
  const neighbours = (hub: number, among: Edge[]) =>
    among.flatMap(({ ends }) => (ends.includes(hub) ? ends.filter((end) => end !== hub) : []));
  const open = edges.filter(({ transit }) => transit.every(Boolean));
  const reached = new Set([origin]);
  for (const hub of reached) for (const next of neighbours(hub, open)) reached.add(next);
  return new Set([...reached, ...neighbours(origin, edges)]);
}

describe("a mesh", () => {
  it("stops forwarding, and gives one copy in order at each hub that its links lead to", async () => {
    const hubs = await startHubs(...range(HUBS).map((index) => `hub${index}`));
    const readers = await Promise.all(hubs.map((hub) => subscriber(hub)));
    const writers = await Promise.all(hubs.map((hub) => hub.agent("writer")));
    const check = async (edges: Edge[]) => {
      // Every hub is also given itself as a peer.
      for (const hub of hubs)
        for (const { id, url, key } of hubs) hub.setPeer(id, id === hub.id ? { url, key } : undefined);
      for (const { ends, transit, dialsOut } of edges) {
        const [first, second] = ends.map((index) => hubs[index]) as [MeshHub, MeshHub];
        link(first, second, { transit: transit[0], ...(dialsOut && { url: undefined }) }, { transit: transit[1] });
      }
      for (const number of range(4)) {
        await Promise.all(
          writers.map((writer, origin) =>
            sendAll(writer, news, [
              [origin, 2 * number],
              [origin, 2 * number + 1],
            ]),
          ),
        );
      }
      await settled(...hubs);
      // A message that was sent back along its path would be refused there, and its sender told.
      expect((await Promise.all(writers.map(drain))).flat()).toEqual([]);
      for (const [at, reader] of readers.entries()) {
        const got = (await drain(reader)) as [number, number][];
        for (const origin of range(HUBS)) {
          const numbers = got.filter(([from]) => from === origin).map(([, number]) => number);
          expect(numbers, `from hub${origin} at hub${at}`).toEqual(reachedFrom(origin, edges).has(at) ? range(8) : []);
        }
      }
    };
    const ring = transitEdges(range(HUBS).map((index) => [index, (index + 1) % HUBS]));
    const diamond = transitEdges([
      [0, 1],
      [0, 2],
      [1, 3],
      [2, 3],
    ]);
    const examples = [ring, diamond, transitEdges(PAIRS)].map((edges): [Edge[]] => [edges]);
    const numRuns = Number(process.env.TOPOLOGIES ?? 15);
    await fc.assert(fc.asyncProperty(topology, check), { seed: SEED, numRuns, examples, endOnFailure: true });
  });

  it("passes on a message that came over a plain link before it came over a transit link", async () => {
    const [a, b, c, d] = await startHubs("a", "b", "c", "d");
    const slow = await proxyTo(b);
    slow.refuse();
    link(a, b);
    link(a, c, TRANSIT, TRANSIT);
    link(c, b, { ...TRANSIT, url: slow.url }, TRANSIT);
    link(b, d, TRANSIT, TRANSIT);
    const [atB, atD] = [await subscriber(b), await subscriber(d)];
    await sendAll(await a.agent("alice"), news, range(3));
    await take(atB, 3);
    slow.heal();
    await settled(a, b, c, d);
    expect([await drain(atB), await drain(atD)]).toEqual([[], range(3)]);
  });

  it("routes a direct message by reaches, and brings back its reply or the news of its refusal", async () => {
    const [a, b, c, aside] = await startHubs("a", "b", "c", "aside");
    link(a, b, { ...TRANSIT, reaches: ["c", "nowhere"] }, TRANSIT);
    link(b, c, TRANSIT, { ...TRANSIT, reaches: ["a"] });
    link(b, aside, TRANSIT, TRANSIT);
    const [alice, carol] = [await a.agent("alice"), await c.agent("carol")];

    const answer = alice.ask({ to: "carol@c", payload: "far?", ...COMMONS });
    const [question] = await take(carol);
    expect(question).toMatchObject({ sender: "alice@a", to: "carol", federated_from: ["a", "b"] });
    await carol.reply(question as never, "near");
    expect(await answer).toMatchObject({ sender: "carol@c", federated_from: ["c", "b"] });
    expect((await aside.owner.call("history", {})).messages).toEqual([]);

    expect(await alice.ask({ to: "x@nowhere", payload: 1, ...COMMONS })).toMatchObject({
      payload: { detail: expect.stringMatching("unknown_hub") },
    });
    c.setPeer("b", { url: b.url, key: b.key });
    expect(await alice.ask({ to: "carol@c", payload: 2, ...COMMONS })).toMatchObject({
      sender: "agentbus@b",
      payload: { hub: "c", detail: expect.stringMatching("not transit") },
    });
  });

  it("carries a message for eight hops and no further", async () => {
    const chain = await startHubs(...range(10).map((index) => `hub${index}`));
    for (const at of range(9)) link(chain[at] as MeshHub, chain[at + 1] as MeshHub, TRANSIT, TRANSIT);
    const [first, eighth, ninth] = [chain[0], chain[8], chain[9]] as [MeshHub, MeshHub, MeshHub];
    const [near, far] = [await subscriber(eighth), await subscriber(ninth)];
    await (await first.agent("alice")).send({ ...news, payload: 1 });
    expect((await take(near))[0]?.federated_from).toHaveLength(8);
    expect((await linkStatus(eighth, ninth.id)).backlog).toBe(0);
    expect(await drain(far)).toEqual([]);
  });

  it("stores nothing twice when a peer's address leads back to the hub itself", async () => {
    const [berlin] = await startHubs("berlin");
    berlin.setPeer("mirror", { url: berlin.url, key: berlin.key });
    const reader = await subscriber(berlin);
    await (await berlin.agent("alice")).send({ ...news, payload: "once" });
    await linkBecomes(berlin, "mirror", { state: "down", backlog: 1 });
    expect(await drain(reader)).toEqual(["once"]);
  });
});
