import { cpSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DAY } from "@agentbus/protocol";
import { describe, expect, it } from "vitest";
import { drain, eventually, payloads, range, sendAll } from "../behaviour/steps.ts";
import { commandOn } from "../cli/agentbus.ts";
import { startLoad } from "../faults/index.ts";
import { tempFolder } from "../support/temp-folder.ts";
import { addPeer } from "./add-peer.ts";
import { COMMONS, linkBecomes, linkStatus, settled, take } from "./mesh.ts";
import { dial, linkSites, type ProcessSite, startSite } from "./sites.ts";

const GENTLE = { pauseMs: 20 };

const startSites = () => Promise.all([startSite("berlin"), startSite("paris")]);

async function expectLocalTraffic({ owner }: ProcessSite) {
  await owner.as("local").send({ to: "neighbour", payload: "here" });
  expect(await take(owner.as("neighbour"))).toMatchObject([{ payload: "here" }]);
}

describe("linked hub processes under load", () => {
  it("catch up in order after a partition, a one-way partition and half-open connections", async () => {
    const [berlin, paris] = await startSites();
    const [outward, back] = await linkSites(berlin, paris);
    const load = await startLoad({ sites: [berlin, paris], ...GENTLE });
    await load.more("accepted", 100);

    for (const proxy of [outward, back]) proxy.partition();
    await linkBecomes(berlin, "paris", {
      state: "down",
      last_error: { message: expect.stringMatching("did not answer") },
    });
    await expectLocalTraffic(berlin);
    expect((await linkStatus(berlin, "paris")).backlog).toBeGreaterThan(0);
    for (const proxy of [outward, back]) proxy.heal();
    await linkBecomes(berlin, "paris", { state: "up" });

    // Batches arrive and their answers do not, so each is sent again.
    outward.partition("toClient");
    await linkBecomes(berlin, "paris", { state: "down" });
    await outward.nextData("toServer");
    outward.heal();
    await linkBecomes(berlin, "paris", { state: "up" });

    for (const proxy of [outward, back]) proxy.halfOpen();
    await load.more("accepted", 100);
    expect((await load.verify()).refused).toBe(0);
  });

  it("lose and repeat nothing when either end is killed, also where one end only dials out", async () => {
    const [berlin, laptop] = await startSites();
    await addPeer(berlin.owner, laptop.url, { url: undefined });
    const proxy = await dial(laptop, berlin);
    const load = await startLoad({ sites: [berlin, laptop], ...GENTLE });
    const faults = [() => berlin.hub.restart(), () => laptop.hub.restart(), () => proxy.cut(), () => proxy.halfOpen()];
    for (const fault of faults) {
      await linkBecomes(laptop, "berlin", { state: "up" });
      await load.more("accepted", 150);
      await fault();
    }
    await load.more("accepted", 150);
    await load.verify();
  });

  it.each([
    ["a full mesh", 3],
    ["a ring, which is also a diamond", 4],
  ])("give one copy at each hub of %s, while its links fail in turn", async (_, size) => {
    const ring = await Promise.all(range(size).map((index) => startSite(`hub${index}`)));
    const terms = { transit: true, reaches: ring.map(({ id }) => id) };
    const links = await Promise.all(
      ring.map((site, index) => linkSites(site, ring[(index + 1) % size] as ProcessSite, terms)),
    );
    const load = await startLoad({ sites: ring, ...GENTLE });
    for (const proxies of links) {
      for (const proxy of proxies) proxy.refuse();
      await load.more("accepted", 150);
      for (const proxy of proxies) proxy.heal();
    }
    await load.verify();
    await settled(...ring);
    for (const { owner } of ring) expect((await owner.call("stats", {})).dead_letters).toBe(0);
  });

  it("lose nothing while one changes its key", async () => {
    const [berlin, paris] = await startSites();
    await linkSites(berlin, paris);
    const load = await startLoad({ sites: [berlin, paris], ...GENTLE });
    const { agentbus } = commandOn(berlin.home);
    const key = (await agentbus("hub key --rotate --overlap 1h")).stdout.trim();
    await eventually(() => expect(berlin.hub.log).toContain("reloaded the keys for links"));
    await load.more("accepted", 150);
    await paris.owner.call("register_hub", { id: "berlin", key });
    await load.more("accepted", 150);
    expect(berlin.hub.log).not.toContain("cannot accept the token");

    // As after a leak: with no overlap the pinned key is wrong at once, and the link waits for the new one.
    const replacement = (await agentbus("hub key --rotate --overlap 0")).stdout.trim();
    await linkBecomes(berlin, "paris", { state: "down", last_error: { message: expect.stringMatching("pinned key") } });
    await berlin.owner.as("alice").send({ to: "bob@paris", payload: "held back", ...COMMONS });
    await load.more("accepted", 150);
    expect(await drain(paris.owner.as("bob"))).toEqual([]);
    await paris.owner.call("register_hub", { id: "berlin", key: replacement });
    expect(await take(paris.owner.as("bob"))).toMatchObject([{ payload: "held back" }]);
    await load.verify();
  });
});

describe("a linked hub process", () => {
  const news = { topic: "news", ...COMMONS };

  it("hides no new message behind old markers or cursors once it is restored from a backup, or wiped", async () => {
    const [berlin, paris] = await startSites();
    await linkSites(berlin, paris);
    const exchange = async (round: string) => {
      for (const [from, to] of [
        [berlin, paris],
        [paris, berlin],
      ] as const) {
        await sendAll(from.owner.as("alice"), { to: `bob@${to.id}`, ...COMMONS }, [`${round} 1`, `${round} 2`]);
      }
      await settled(berlin, paris);
      const batches = await Promise.all(
        [berlin, paris].map(({ owner }, at) => owner.as("bob").receive({ since: cursors[at] })),
      );
      expect(batches.map(payloads)).toEqual(range(2).map(() => [`${round} 1`, `${round} 2`]));
      cursors = batches.map(({ cursor }) => cursor);
    };
    let cursors: string[] = [];
    const replaceData = async (refill: () => void) => {
      await berlin.hub.kill("SIGTERM");
      const data = readdirSync(berlin.home).filter((file) => !/^(hub\.key|owner\.token|config\.yaml)$/.test(file));
      expect(data).not.toEqual([]);
      for (const file of data) rmSync(join(berlin.home, file), { recursive: true });
      refill();
      await berlin.hub.restart();
    };
    const backup = tempFolder();
    await berlin.hub.kill("SIGTERM");
    cpSync(berlin.home, backup, { recursive: true });
    await berlin.hub.restart();

    await exchange("before");
    await replaceData(() => cpSync(backup, berlin.home, { recursive: true }));
    await exchange("restored");
    await replaceData(() => {});
    await dial(berlin, paris);
    await exchange("wiped");
  });

  it("catches up after an outage longer than the journal, and returns what waited for over a week", async () => {
    const daysAhead = join(tempFolder(), "days");
    const clock = `import { readFileSync } from "node:fs";
      const [now, ahead] = [Date.now, readFileSync(${JSON.stringify(daysAhead)}, "utf8") * ${DAY}];
      Date.now = () => now() + ahead;`;
    const nodeArgs = ["--import", `data:text/javascript,${encodeURIComponent(clock)}`];
    writeFileSync(daysAhead, "0");
    const [berlin, paris] = await Promise.all([startSite("berlin", { nodeArgs }), startSite("paris", { nodeArgs })]);
    const [proxy] = await linkSites(berlin, paris);
    const alice = berlin.owner.as("alice");
    proxy.refuse();
    for (const [payload, days] of [
      ["old", "3"],
      ["young", "8"],
    ] as const) {
      await alice.send({ to: "bob@paris", payload, ...COMMONS });
      writeFileSync(daysAhead, days);
      await Promise.all([berlin.hub.restart(), paris.hub.restart()]);
    }
    proxy.heal();
    await settled(berlin);
    expect(await drain(paris.owner.as("bob"))).toEqual(["young"]);
    expect(await drain(alice)).toMatchObject([{ reason: "link_expired" }]);
    expect((await berlin.owner.call("read_dlq", {})).dead_letters).toMatchObject([{ message: { payload: "old" } }]);
  });

  it("keeps its other links moving beside a slow peer, refuses sends past its outbox's limit, and redials gently", async () => {
    const [berlin, paris, rome] = await Promise.all([
      startSite("berlin", { config: { limits: { mailbox_messages: 500 } } }),
      startSite("paris"),
      startSite("rome"),
    ]);
    const [[toParis]] = await Promise.all([linkSites(berlin, paris), linkSites(berlin, rome)]);
    const alice = berlin.owner.as("alice");
    for (const { owner } of [paris, rome]) await owner.as("reader").subscribe({ topic: "news" });

    toParis.delay(60_000);
    await sendAll(alice, news, range(500));
    expect(await take(rome.owner.as("reader"), 500)).toHaveLength(500);
    await expect(alice.send({ to: "reader@paris", payload: 1, ...COMMONS })).rejects.toMatchObject({
      code: "mailbox_full",
    });
    await expectLocalTraffic(berlin);

    toParis.refuse();
    const start = performance.now();
    for (const _ of range(10)) await toParis.nextConnection();
    // Two loops, whose pauses double from at least 25 ms. Load can only make this longer.
    expect(performance.now() - start).toBeGreaterThan(150);
    toParis.heal();
    await settled(berlin);
    expect(await drain(paris.owner.as("reader"))).toEqual(range(500));
  });
});
