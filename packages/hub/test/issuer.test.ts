import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from "jose";
import { expect, onTestFinished, test } from "vitest";
import { reached, refusal } from "../../../test/behaviour/steps.ts";
import { startTestHub } from "../../../test/support/test-hub.ts";

const ISSUER = "https://login.example.org";

/** A hub that trusts an issuer whose keys are served on loopback. */
async function withIssuer() {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const keys = JSON.stringify({ keys: [{ ...(await exportJWK(publicKey)), kid: "one" }] });
  const site = { status: 200, body: keys, keys };
  const server = createServer((_, response) => response.writeHead(site.status, { connection: "close" }).end(site.body));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const jwks_url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/keys`;
  const hub = await startTestHub({ config: { issuers: [{ issuer: ISSUER, audience: "bus", jwks_url }] } });
  async function holder(claims: JWTPayload = {}, { key = privateKey, kid = "one" } = {}) {
    const now = Math.floor(hub.clock.now() / 1000);
    const all = { iss: ISSUER, aud: "bus", sub: "alice", iat: now, exp: now + 60, ...claims };
    return hub.client({ token: await new SignJWT(all).setProtectedHeader({ alg: "ES256", kid }).sign(key) });
  }
  return { hub, site, holder };
}

test("an issuer's token gives its subject, tenant and roles, and never the owner's reach", async () => {
  const { holder } = await withIssuer();
  expect(await reached(await holder())).toMatchObject({ sub: "alice", tenant: "default", roles: ["agent"] });
  const operator = await holder({ tenant: "red", roles: ["billing", "operator"], owner: true });
  expect(await reached(operator)).toMatchObject({ tenant: "red", roles: ["operator"] });
  await expect(operator.roster({ tenant: "default" })).rejects.toMatchObject(refusal("forbidden"));
});

test("a subject that is no agent's name connects, and acts only as the names in its agents claim", async () => {
  const { holder } = await withIssuer();
  const bus = await holder({ sub: "login|42", agents: ["alice"] });
  expect(await reached(bus)).toMatchObject({ sub: "login|42" });
  await bus.as("alice").receive();
  await expect(bus.receive()).rejects.toMatchObject(refusal("invalid_request", "pass agent_id"));
});

test("a token with a wrong audience, issuer, key, time or claim is refused, with the reason", async () => {
  const { holder } = await withIssuer();
  const { privateKey: key } = await generateKeyPair("ES256");
  for (const [bus, reason] of [
    [await holder({ aud: "another service" }), /"aud"/],
    [await holder({ iss: "https://other.example.org" }), /does not know its issuer/],
    [await holder({ iss: "urn:agentbus:hub" }), /not valid here/],
    [await holder({}, { key }), /signature/],
    [await holder({}, { kid: "two" }), /no applicable key/],
    [await holder({ exp: 1 }), /expired/],
    [await holder({ exp: undefined }), /"exp"/],
    [await holder({ nbf: 2 ** 32 }), /"nbf"/],
    [await holder({ sub: undefined }), /"sub" is missing/],
    [await holder({ tenant: "A/B" }), /not a tenant/],
    [await holder({ roles: "operator" }), /"roles".*a list/],
  ] as const) {
    await expect(reached(bus)).rejects.toMatchObject(refusal("unauthenticated", reason));
  }
});

test("its tokens can be revoked by id and by subject", async () => {
  const { hub, holder } = await withIssuer();
  const holders = [await holder({ sub: "bob", jti: "t1" }), await holder(), await holder({ sub: "Ann@example.org" })];
  await Promise.all(holders.map(reached));
  for (const which of [{ id: "t1" }, { name: "alice" }, { name: "ann@example.org" }]) {
    await hub.owner.call("revoke_token", which);
  }
  for (const bus of holders) await expect(reached(bus)).rejects.toMatchObject(refusal("unauthenticated", "revoked"));
});

test("while its keys cannot be fetched its tokens get unavailable, and the hub's own still work", async () => {
  const { hub, site, holder } = await withIssuer();
  const alice = await holder();
  for (const outage of [{ status: 500 }, { status: 200, body: "<html>" }, { body: "{}" }]) {
    Object.assign(site, outage);
    await expect(reached(alice)).rejects.toMatchObject(refusal("unavailable", "cannot fetch the keys"));
  }
  await reached(hub.owner);
  site.body = site.keys;
  await reached(alice);
});
