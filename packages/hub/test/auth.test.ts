import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { DAY, HOUR } from "@agentbus/protocol";
import { ACTIONS } from "@agentbus/protocol/actions";
import { decodeJwt, SignJWT, UnsecuredJWT } from "jose";
import { expect, test } from "vitest";
import { drain, reached, refusal } from "../../../test/behaviour/steps.ts";
import { openStream } from "../../../test/support/raw-stream.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

const toBob = { action: "send", to: "bob", payload: 1 };
const revoked = refusal("unauthenticated", "revoked");

test("a missing, mangled, forged or foreign token opens neither REST nor the stream, and stores nothing", async () => {
  const [hub, other] = [await startTestHub(), await startTestHub()];
  const [head, , signature] = (await hub.token("alice")).split(".");
  const claims = decodeJwt(hub.engine.owner.token);
  const tokens = [
    "",
    "word",
    "a.b.c",
    other.engine.owner.token,
    [head, hub.engine.owner.token.split(".")[1], signature].join("."),
    new UnsecuredJWT(claims).encode(),
    await new SignJWT(claims).setProtectedHeader({ alg: "HS256" }).sign(new Uint8Array(32)),
    // What this hub would sign for a peer.
    await new SignJWT({ ...claims, iss: hub.engine.hubId }).setProtectedHeader({ alg: "EdDSA" }).sign(hub.engine.key),
  ];
  for (const token of tokens) {
    const { status, headers, json } = await hub.post(toBob, { authorization: `Bearer ${token}` });
    expect([status, headers.get("www-authenticate")], token).toEqual([401, "Bearer"]);
    expect(json.error).toMatchObject(refusal("unauthenticated", "agentbus token create"));
    await expect(openStream(hub.url, token)).rejects.toThrow("401");
  }
  expect(await drain(hub.owner.as("bob"))).toEqual([]);
});

test("a token lasts 30 days or its ttl, on an open connection too", async () => {
  const hub = await startTestHub();
  const [usual, brief] = [await hub.agent("alice"), await hub.agent("bob", { ttl: "1h" })];
  hub.clock.advance(HOUR - 1);
  await Promise.all([usual, brief].map(reached));
  hub.clock.advance(1);
  await expect(reached(brief)).rejects.toMatchObject(refusal("unauthenticated", "expired"));
  await reached(usual);
  hub.clock.advance(30 * DAY - HOUR);
  await hub.restart();
  await expect(reached(usual)).rejects.toMatchObject(refusal("unauthenticated", "expired"));
});

test("revoking by id spares the subject's other tokens, by name spares later ones, and both outlast a restart", async () => {
  const hub = await startTestHub();
  const { token, info } = await hub.owner.call("create_token", { name: "alice" });
  const [first, second, bob] = [
    hub.client({ token, retryMs: 10_000 }),
    await hub.agent("alice"),
    await hub.agent("bob"),
  ];
  await Promise.all([first, second, bob].map(reached));
  await hub.owner.call("revoke_token", { id: info.id });
  await hub.owner.call("revoke_token", { name: "Bob" });
  const laterBob = await hub.agent("bob");
  for (const _ of ["before", "after"]) {
    for (const bus of [first, bob]) await expect(reached(bus)).rejects.toMatchObject(revoked);
    await Promise.all([second, laterBob].map(reached));
    await hub.restart();
  }
  const { tokens } = await hub.owner.call("list_tokens", {});
  expect(
    tokens
      .filter((each) => each.revoked)
      .map(({ name }) => name)
      .sort(),
  ).toEqual(["alice", "bob"]);
});

test("a token that is revoked in the middle of a wait or a feed gets nothing more, and the mail stays", async () => {
  const hub = await startTestHub();
  const bob = await hub.agent("bob");
  const waiting = expect(bob.receive({ wait_ms: 60_000 })).rejects.toMatchObject(revoked);
  const feed = await bob.listen({ direct: true });
  const following = expect(feed[Symbol.asyncIterator]().next()).rejects.toMatchObject(revoked);
  await hub.owner.call("revoke_token", { name: "bob" });
  await hub.owner.send({ to: "bob", payload: "later" });
  await Promise.all([waiting, following]);
  expect(await drain(await hub.agent("bob"))).toEqual(["later"]);
});

test("each action is open to its own role and to operators alone", async () => {
  const hub = await startTestHub();
  for (const held of ["agent", "metrics", "operator"] as const) {
    const authorization = `Bearer ${await hub.token(held, { roles: [held] })}`;
    for (const [action, { role }] of Object.entries(ACTIONS)) {
      // The unknown parameter keeps an allowed action from running.
      const { json } = await hub.post({ action, unknown: 1 }, { authorization });
      const allowed = role === "any" || role === held || (held === "operator" && role !== ("peer" as string));
      expect(json.error.code, `${action} by ${held}`).toBe(allowed ? "invalid_request" : "forbidden");
    }
  }
  const scraper = await hub.agent("scraper", { roles: ["metrics"] });
  await expect(scraper.listen()).rejects.toMatchObject(refusal("forbidden", "needs the agent role"));
});

test("a token acts as its subject and the names under it, or as its globs say", async () => {
  const hub = await startTestHub();
  const [alice, crew] = [await hub.agent("alice"), await hub.agent("crew", { agents: ["Worker-*"] })];
  for (const bus of [alice.as("ALICE"), alice.as("alice/tests"), crew, crew.as("worker-7")]) await bus.receive();
  for (const bus of [alice.as("bob"), alice.as("alice2"), crew.as("crew/x"), crew.as("a-worker-7")]) {
    for (const attempt of [() => bus.receive(), () => bus.listen()]) {
      await expect(attempt()).rejects.toMatchObject(refusal("forbidden", "may not act as"));
    }
  }
  await expect(alice.send({ sender: "bob", to: "eve", payload: 1 })).rejects.toMatchObject(refusal("forbidden"));
});

test("a glob that no name could fit makes no token", async () => {
  const hub = await startTestHub();
  await expect(hub.token("crew", { agents: ["a-*, b-*"] })).rejects.toMatchObject(
    refusal("invalid_request", /"a-\*, b-\*"/),
  );
});

test("an operator's reach ends at its tenant, and it cannot become or depose the owner", async () => {
  const hub = await startTestHub();
  const [red, local] = [
    await hub.agent("op", { tenant: "red", roles: ["operator"] }),
    await hub.agent("op", { roles: ["operator"] }),
  ];
  const { token, info } = await hub.owner.call("create_token", { name: "alice" });
  await expect(red.call("create_token", { name: "x", tenant: "default" })).rejects.toMatchObject(
    refusal("forbidden", "tenant"),
  );
  for (const which of [{ id: info.id }, { name: "alice" }, { name: "owner" }]) await red.call("revoke_token", which);
  expect((await red.call("list_tokens", {})).tokens).toMatchObject([{ name: "op", tenant: "red" }]);

  await expect(local.call("create_token", { name: "Owner" })).rejects.toMatchObject(refusal("invalid_request"));
  for (const which of [{ name: "owner" }, { id: decodeJwt(hub.engine.owner.token).jti }]) {
    await expect(local.call("revoke_token", which)).rejects.toMatchObject(refusal("forbidden", "only the owner"));
  }
  await Promise.all([hub.client({ token }), hub.owner].map(reached));
});

test.each(["name", "id"])("revoking the owner's token by %s writes a new one, and loses no mail", async (by) => {
  const hub = await startTestHub();
  const ownerFile = () => readFileSync(join(hub.home, "owner.token"), "utf8").trim();
  const [old, bob] = [ownerFile(), await hub.agent("bob")];
  await hub.post(toBob);
  await hub.owner.call("revoke_token", by === "id" ? { id: decodeJwt(old).jti } : { name: "owner" });
  const renewed = ownerFile();
  for (const _ of ["before", "after"]) {
    await expect(reached(hub.client({ token: old }))).rejects.toMatchObject(revoked);
    await reached(hub.client({ token: renewed }));
    await hub.restart();
  }
  expect(await drain(bob)).toEqual([1]);
});

test("a new key voids every token, and loses no mail", async () => {
  const hub = await startTestHub();
  const bob = await hub.agent("bob");
  await hub.post(toBob);
  await hub.restart(() => rmSync(join(hub.home, "hub.key")));
  await expect(reached(bob)).rejects.toMatchObject(refusal("unauthenticated", "not valid here"));
  expect(await drain(await hub.agent("bob"))).toEqual([1]);
});

test("in a home that others may enter, they can read neither the keys nor the mail", async () => {
  const hub = await startTestHub();
  await hub.restart(() => {
    rmSync(hub.home, { recursive: true });
    mkdirSync(hub.home);
    chmodSync(hub.home, 0o755);
  });
  await hub.post(toBob);
  const readable = readdirSync(hub.home).filter((file) => statSync(join(hub.home, file)).mode & 0o077);
  expect(readable.filter((file) => file !== "hub.lock")).toEqual([]);
});
