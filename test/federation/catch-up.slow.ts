import { expect, it } from "vitest";
import { range, sendAll } from "../behaviour/steps.ts";
import { addPeer } from "./add-peer.ts";
import { COMMONS, linkBecomes, take } from "./mesh.ts";
import { startSite } from "./sites.ts";

const MESSAGES = 100_000;
const STEP = 1000;
const HEAP_MB = 96;
const padding = "x".repeat(2048);

it("a peer that was down for 100,000 messages catches up, from a sender whose heap could not hold half of them", async () => {
  const [berlin, paris, rome] = await Promise.all([
    startSite("berlin", { nodeArgs: [`--max-old-space-size=${HEAP_MB}`] }),
    startSite("paris"),
    startSite("rome"),
  ]);
  await addPeer(berlin.owner, paris.url);
  await addPeer(berlin.owner, rome.url, { export: [] });
  for (const { owner } of [paris, rome]) await addPeer(owner, berlin.url);
  const [alice, reader] = [berlin.owner.as("alice"), paris.owner.as("reader")];
  const expectOtherTraffic = async (payload: number) => {
    for (const { id, owner } of [berlin, rome]) {
      await alice.send({ to: `bob@${id}`, payload, ...COMMONS });
      expect(await take(owner.as("bob"))).toMatchObject([{ payload }]);
    }
  };
  await reader.subscribe({ topic: "news" });
  await paris.hub.kill();

  for (let start = 0; start < MESSAGES; start += STEP) {
    await sendAll(
      alice,
      { topic: "news", ...COMMONS },
      range(STEP).map((index) => [start + index, padding]),
    );
    await expectOtherTraffic(start);
  }
  await linkBecomes(berlin, "paris", { state: "down", backlog: MESSAGES });

  await paris.hub.restart();
  for (let start = 0; start < MESSAGES; start += STEP) {
    const numbers = (await take(reader, STEP)).map(({ payload }) => (payload as [number])[0]);
    expect(numbers).toEqual(range(STEP).map((index) => start + index));
    await expectOtherTraffic(start);
  }
  await linkBecomes(berlin, "paris", { state: "up", backlog: 0 });
  expect((await reader.receive()).messages).toEqual([]);
});
