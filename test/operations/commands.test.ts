import { expect, test } from "vitest";
import { commandOn, hubAndCommand, jsonLines } from "../cli/agentbus.ts";
import { COMMONS, settled, startPair, subscriber } from "../federation/mesh.ts";

test("trace says who has read a message, why it is a dead letter, and which links it crossed", async () => {
  const { berlin, paris } = await startPair();
  const [ann, bob] = await Promise.all(["ann", "bob", "cy"].map((name) => subscriber(berlin, "news", name)));
  await subscriber(paris, "news", "dee");
  const { msg_group } = await berlin.owner.send({ topic: "news", payload: 1, ...COMMONS });
  await ann?.ack({ cursor: (await ann.receive()).cursor });
  await bob?.call("reject", { msg_group, reason: "\u001b[2Jno\nthanks" });
  await settled(berlin, paris);

  const here = await commandOn(berlin.home).agentbus(["trace", msg_group]);
  expect(here.stdout).toMatch(/^ann +agent +acknowledged/m);
  expect(here.stdout).toMatch(/^bob +agent +dead letter +rejected: \\u001b\[2Jno\\nthanks$/m);
  expect(here.stdout).toMatch(/^cy +agent +unread +queued \d+s ago/m);
  expect(here.stdout).toMatch(/^paris +link +handed to the peer/m);
  const there = await commandOn(paris.home).agentbus(["trace", msg_group]);
  expect(there.stdout).toMatch(/From: +owner@berlin.*Came by: +berlin → here.*dee +agent +unread/s);
  expect((await commandOn(paris.home).agentbus(["trace", "0".repeat(23)])).code).toBe(5);
});

test("audit lists and pages the trail, with peers changed by command or in the file, also with the hub stopped", async () => {
  const { berlin, paris } = await startPair();
  await berlin.owner.call("register_hub", { id: "rome", key: paris.key });
  await berlin.owner.call("remove_hub", { id: "rome" });
  berlin.setPeer("paris");
  await berlin.stop();
  const { agentbus } = commandOn(berlin.home);
  const first = await agentbus("audit --kind peer --limit 3 --json");
  expect(jsonLines(first.stdout).map(({ action, details }) => `${action} ${details.id}`)).toEqual([
    "unconfigure_hub paris",
    "remove_hub rome",
    "register_hub rome",
  ]);
  const rest = await agentbus(`audit --after ${first.stderr.trim().split(" ").at(-1)}`);
  expect(rest.stdout).toMatch(/^TIME.*\n\S+ +peer +agentbus +configure_hub +id="paris" url=[^\n]*\n$/);
});

test("audit names the kinds when given another", async () => {
  const { agentbus } = await hubAndCommand();
  expect(await agentbus("audit --kind denials")).toMatchObject({ code: 2, stderr: expect.stringContaining("denial") });
});
