import { generateKeyPairSync, type KeyObject } from "node:crypto";
import { publicKeyText } from "@agentbus/federation";
import { DAY, HOUR, MINUTE, timeOrderedId } from "@agentbus/protocol";
import { SignJWT } from "jose";
import { describe, expect, it } from "vitest";
import { drain, eventually, refusal } from "../behaviour/steps.ts";
import {
  COMMONS,
  link,
  linkBecomes,
  proxyTo,
  settled,
  startHubs,
  startMeshHub,
  startPair,
  subscriber,
  take,
} from "./mesh.ts";

const newKey = () => generateKeyPairSync("ed25519").privateKey;
const news = { topic: "news", ...COMMONS };

/** The hub berlin, with the test in the place of its peer paris. */
async function hubWithPeer(terms: object = {}, rules?: object[]) {
  const hub = await startMeshHub("berlin", { rules });
  const key = newKey();
  hub.setPeer("paris", { key: publicKeyText(key), ...terms });
  const sign = (claims: object = {}, by: KeyObject = key) =>
    new SignJWT({ iss: "paris", aud: "berlin", exp: Math.floor((hub.clock.now() + MINUTE) / 1000), ...claims })
      .setProtectedHeader({ alg: "EdDSA" })
      .sign(by);
  const message = (fields: object = {}) => ({
    tenant: "default",
    msg_group: timeOrderedId(hub.clock.now()),
    sender: "bob@paris",
    created: new Date(hub.clock.now()).toISOString(),
    federated_from: ["paris"],
    payload: "hello",
    ...news,
    ...fields,
  });
  const call = async (body: object, token?: string) =>
    (await hub.post(body, { authorization: `Bearer ${token ?? (await sign())}` })).json;
  const post = (messages: unknown[], token?: string) => call({ action: "federate_in", messages }, token);
  return { hub, sign, message, call, post, reader: await subscriber(hub) };
}

describe("a peer's batch", () => {
  it("gets a result for each message, and a bad one holds up no other", async () => {
    const { message, post, reader } = await hubWithPeer();
    const good = message();
    const { results } = await post([good, null, message({ topic: "a b" }), good, message({ payload: "next" })]);
    expect(results.map(({ status }: { status: string }) => status)).toEqual([
      "applied",
      "refused",
      "refused",
      "duplicate",
      "applied",
    ]);
    expect(await drain(reader)).toEqual(["hello", "next"]);
  });

  it("gets the same refusal when it is sent again, so that no message is stored behind a later one", async () => {
    const allow = { action: "*", effect: "allow" };
    const deny = { action: "bus.send", topic: "held", effect: "deny" };
    const { hub, message, post, reader } = await hubWithPeer({}, [deny, allow]);
    const batch = [message({ topic: "held", payload: 1 }), message({ payload: 2 })];
    const [refused] = (await post(batch)).results;
    expect(refused.status).toBe("refused");
    hub.setRules([allow]);
    expect((await post(batch)).results).toMatchObject([refused, { status: "duplicate" }]);
    expect(await drain(reader)).toEqual([2]);
  });

  it("cannot pose as a local agent, the hub itself or a third hub", async () => {
    const { hub, message, post } = await hubWithPeer();
    const poses = [
      { sender: "alice" },
      { sender: "agentbus" },
      { sender: "alice@berlin" },
      { sender: "alice@berlin", federated_from: ["berlin", "paris"] },
      { sender: "carol@rome" },
      { sender: "carol@rome", federated_from: ["rome"] },
      { sender: "carol@rome", federated_from: ["rome", "paris"] },
      { federated_from: [] },
      { scope: "private" },
      { tenant: "other" },
      { topic: undefined, to: "carol@rome" },
      { created: new Date(hub.clock.now() - 8 * DAY).toISOString() },
    ];
    const { results } = await post(poses.map(message));
    expect(results).toEqual(
      poses.map(() => expect.objectContaining({ status: "refused", reason: expect.any(String) })),
    );
    expect((await hub.owner.call("history", {})).messages).toEqual([]);
  });

  it("speaks for third hubs on a transit link, but never for the receiver, and hides no other hub's message", async () => {
    const { message, post, reader } = await hubWithPeer({ transit: true });
    const own = message({ payload: "from paris" });
    const { results } = await post([
      own,
      { ...own, sender: "carol@rome", federated_from: ["rome", "paris"], payload: "from rome" },
      message({ sender: "alice@berlin", federated_from: ["berlin", "paris"] }),
    ]);
    expect(results).toMatchObject([{ status: "applied" }, { status: "applied" }, { status: "refused" }]);
    expect(await drain(reader)).toEqual(["from paris", "from rome"]);
  });

  it("is judged by the policy even when its sender is the far hub itself", async () => {
    const { hub, message, post } = await hubWithPeer();
    hub.engine.context.policy.replace([]);
    const { results } = await post([message({ sender: "agentbus@paris" })]);
    expect(results).toMatchObject([{ status: "refused", reason: expect.stringMatching("policy_denied") }]);
  });
});

describe("a peer's token", () => {
  it("stores nothing if it is wrongly signed, expired, endless, or meant for another hub", async () => {
    const { hub, sign, message, post, reader } = await hubWithPeer();
    const now = Math.floor(hub.clock.now() / 1000);
    const tokens = await Promise.all([
      sign({}, newKey()),
      sign({ also: [await sign({}, newKey()), 7] }, newKey()),
      sign({ also: [await sign({ aud: "rome" })] }, newKey()),
      sign({ exp: now - 1 }),
      sign({ exp: undefined }),
      sign({ exp: now + DAY / 1000 }),
      sign({ aud: "rome" }),
      sign({ iss: "rome" }),
    ]);
    for (const token of tokens)
      expect((await post([message()], token)).error).toMatchObject({ code: "unauthenticated" });
    expect(await drain(reader)).toEqual([]);
  });

  it("stops working the moment it expires, its key is replaced or its peer is removed", async () => {
    const { hub, sign, message, post } = await hubWithPeer();
    const first = await sign();
    expect((await post([message()], first)).ok).toBe(true);
    hub.clock.advance(2 * MINUTE);
    expect((await post([message()], first)).ok).toBe(false);
    const second = await sign();
    expect((await post([message()], second)).ok).toBe(true);
    for (const terms of [{ key: publicKeyText(newKey()) }, undefined]) {
      hub.setPeer("paris", terms);
      expect((await post([message()], second)).error).toMatchObject({ code: "unauthenticated" });
    }
  });

  it("opens no client's action, whatever it claims", async () => {
    const { sign, call } = await hubWithPeer();
    const token = await sign({ sub: "owner", roles: ["operator"], agents: ["*"], owner: true });
    for (const action of ["roster", "receive", "history", "list_hubs", "list_tokens"]) {
      expect((await call({ action }, token)).error).toMatchObject({ code: "forbidden" });
    }
  });

  it("collects nothing of a tenant that the link does not carry", async () => {
    const { hub, call } = await hubWithPeer({ tenants: ["default", "red"] });
    for (const tenant of ["red", "blue"])
      await hub.client({ tenant, agent: "alice" }).send({ ...news, payload: tenant });
    expect((await call({ action: "federate_out", outbox: "blue" })).messages).toEqual([]);
    expect((await call({ action: "federate_out", outbox: "red" })).messages).toMatchObject([{ payload: "red" }]);
  });
});

describe("a client", () => {
  it("can neither call nor see a peer's actions, nor set federated_from or a sender at another hub", async () => {
    const { hub, message } = await hubWithPeer();
    const errorOf = async (body: object) => (await hub.post(body)).json.error;
    expect(await errorOf({ action: "federate_in", messages: [message()] })).toEqual(
      refusal("forbidden", "linked hubs"),
    );
    expect(await errorOf({ action: "create_token", name: "x", roles: ["peer"] })).toEqual(refusal("invalid_request"));
    const send = { action: "send", ...news, payload: 1 };
    expect(await errorOf({ ...send, federated_from: ["paris"] })).toEqual(refusal("invalid_request", "federated_from"));
    expect(await errorOf({ ...send, agent_id: "bob@paris" })).toEqual(refusal("invalid_request", "not an agent name"));
    expect(await (await fetch(`${hub.url}/openapi.json`)).text()).not.toContain("federate_in");
  });
});

describe("keys", () => {
  it("rotate with an overlap, after which a peer that has not followed gets its backlog once it does", async () => {
    const { berlin, paris } = await startPair();
    const [alice, reader] = [await berlin.agent("alice"), await subscriber(paris)];
    berlin.engine.linkKeys.rotate(HOUR);
    await alice.send({ ...news, payload: "during" });
    expect(await take(reader)).toMatchObject([{ payload: "during" }]);

    for (const hub of [berlin, paris]) hub.clock.advance(HOUR);
    await alice.send({ ...news, payload: "after" });
    await linkBecomes(berlin, "paris", {
      state: "down",
      backlog: 1,
      last_error: { message: expect.stringMatching("pinned key") },
    });
    paris.setPeer("berlin", { url: berlin.url, key: berlin.engine.linkKeys.current });
    expect(await take(reader)).toMatchObject([{ payload: "after" }]);
  });

  it("rotate without a pause, when the peer pins the new one during the overlap", async () => {
    const { berlin, paris } = await startPair();
    const [alice, reader] = [await berlin.agent("alice"), await subscriber(paris)];
    berlin.engine.linkKeys.rotate(HOUR);
    await alice.send({ ...news, payload: "before" });
    expect(await take(reader)).toMatchObject([{ payload: "before" }]);

    paris.setPeer("berlin", { url: berlin.url, key: berlin.engine.linkKeys.current });
    await alice.send({ ...news, payload: "after" });
    expect(await take(reader)).toMatchObject([{ payload: "after" }]);
  });

  it("are checked by a hub that collects, so it stores nothing from whatever answers at the address", async () => {
    const [berlin, laptop] = await startHubs("berlin", "laptop");
    const reader = await subscriber(laptop);
    link(berlin, laptop, { url: undefined }, { key: publicKeyText(newKey()) });
    await (await berlin.agent("alice")).send({ ...news, payload: 1 });
    await linkBecomes(laptop, "berlin", {
      state: "down",
      last_error: { message: expect.stringMatching("pinned key") },
    });
    expect(await drain(reader)).toEqual([]);
  });
});

describe("a recording of every link", () => {
  it("holds nothing private, nothing of an unlinked tenant, and no name of an agent that shared nothing", async () => {
    const [berlin, paris, laptop] = await startHubs("berlin", "paris", "laptop");
    const hubs = [berlin, paris, laptop];
    const [toBerlin, toParis] = [await proxyTo(berlin), await proxyTo(paris)];
    for (const hub of hubs) {
      await (await subscriber(hub, ">", "secret-lurker")).register({ summary: "secret-summary" });
      await (await hub.agent(`open-${hub.id}`)).register(COMMONS);
      await hub.client({ tenant: "secret-tenant", agent: "secret-stranger" }).register(COMMONS);
    }
    link(berlin, paris, { url: toParis.url, transit: true }, { url: toBerlin.url, transit: true });
    link(berlin, laptop, { url: undefined, transit: true }, { url: toBerlin.url, transit: true });

    const privateIds: string[] = [];
    for (const hub of hubs) {
      const [open, hermit] = [await hub.agent(`open-${hub.id}`), await hub.agent("secret-hermit")];
      const home = await Promise.all([
        hermit.send({ topic: "news", payload: "secret-1", meta: { "secret-key": 1 } }),
        open.send({ topic: "secret-topic", payload: "secret-2" }),
        open.send({ to: "secret-hermit", payload: "secret-3" }),
        open.send({ to: "secret-hermit", payload: "secret-4", ...COMMONS }),
        hub.client({ tenant: "secret-tenant", agent: "secret-stranger" }).send({ ...news, payload: "secret-5" }),
      ]);
      privateIds.push(...home.map(({ msg_group }) => msg_group));
      await hermit.send({ to: `x@${hub === berlin ? "paris" : "berlin"}`, payload: "secret-6" }).catch(() => {});
      await open.send({ ...news, payload: `shared by ${hub.id}`, idempotency_key: "secret-idempotency-key" });
    }
    await berlin.client({ agent: "open-berlin" }).send({ to: "typo@paris", payload: 1, ...COMMONS });
    await settled(...hubs);
    await eventually(async () => {
      const names = (await berlin.owner.roster()).roster.map(({ agent_id }) => agent_id);
      expect(names).toEqual(expect.arrayContaining(["open-paris@paris", "open-laptop@laptop"]));
    });

    const recording = Buffer.concat([toBerlin.recorded(), toParis.recorded()]).toString();
    for (const { id } of hubs) expect(recording).toContain(`shared by ${id}`);
    for (const secret of ["secret-", ...privateIds]) expect(recording).not.toContain(secret);
  });

  it("holds nothing that was queued before the link's terms were narrowed", async () => {
    const [berlin, paris] = await startHubs("berlin", "paris");
    const proxy = await proxyTo(paris);
    proxy.refuse();
    link(berlin, paris, { url: proxy.url });
    const alice = await berlin.agent("alice");
    for (const topic of ["news", "plans", "news"]) await alice.send({ topic, payload: `about ${topic}`, ...COMMONS });
    berlin.setPeer("paris", { url: proxy.url, key: paris.key, export: ["news"] });
    proxy.heal();
    await settled(berlin);
    expect(proxy.recorded().toString()).toContain("about news");
    expect(proxy.recorded().toString()).not.toContain("plans");
    expect((await berlin.owner.call("read_dlq", {})).counts).toEqual({ link_expired: 1 });
  });
});
