import { cpSync } from "node:fs";
import { HOUR, SECOND } from "@agentbus/protocol";
import { expect, onTestFinished, test, vi } from "vitest";
import { type Broker, type BrokerOptions, makeCertificates, startBroker } from "../../../../test/brokers/index.ts";
import type { FaultProxy } from "../../../../test/support/fault-proxy.ts";
import { freePort } from "../../../../test/support/free-port.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import { BusLogUnavailable, deadMailbox, type Mailbox, openStorage, type Storage } from "../../src/index.ts";
import { ALL, contentOf, direct, type Fixture, openFixture, topic } from "../conformance/fixture.ts";
import { conformanceSuite } from "../conformance/index.ts";

/** A proxied broker, and what its own tools can do to a hub's stream. */
export interface StreamSubject {
  name: "redis" | "nats";
  broker(): Broker;
  write(hubId: string, text: string, mailboxKey?: string): Promise<unknown>;
  length(hubId: string): Promise<number>;
  deleteFirst(hubId: string): Promise<unknown>;
  deleteStream(hubId: string): Promise<unknown>;
}

const bob = direct("bob");
const range = (length: number) => Array.from({ length }, (_, index) => index);

export const on = (name: string, settings: object, accepted: string[] = []) => ({
  settings: () => ({ [name]: settings, accept_data_loss: accepted }),
});

export async function ownBroker(name: StreamSubject["name"], options?: BrokerOptions) {
  const broker = await startBroker(name, options);
  onTestFinished(() => broker.stop());
  return broker;
}

const recovered = ({ log }: Pick<Storage, "log">) =>
  vi.waitFor(() => expect(log.outage).toBeUndefined(), { timeout: 30_000 });

/** Storage on the home as a kill would leave it now. */
async function afterKill(fixture: Fixture) {
  const home = tempFolder();
  cpSync(fixture.home, home, { recursive: true });
  await fixture.storage.close();
  fixture.storage = await openStorage({ ...fixture, home });
}

/** What Redis and NATS must both show, beyond the contract. */
export function streamSuite(tools: StreamSubject) {
  const { name, broker } = tools;
  const proxy = () => broker().proxy as FaultProxy;
  const subject = {
    settings: () => ({ [name]: { url: broker().url } }),
    writeGarbage: async ({ hubId }: Fixture, { key }: Mailbox, text: string) =>
      void (await tools.write(hubId, text, key)),
    killBroker: async () => {
      await broker().kill();
      return () => broker().restart();
    },
  };
  conformanceSuite(subject);

  test("what was confirmed but not yet indexed is found after the hub is killed, and what was dropped is not", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob, topic("cy")], 1, 2);
    await fixture.ack(bob, 1);
    await fixture.log.drop(topic("cy"));
    await fixture.append([bob, topic("cy")], 3);
    await fixture.append([direct("ann", "acme")], 4);
    await afterKill(fixture);
    const values = await Promise.all([bob, topic("cy"), direct("ann", "acme")].map(fixture.values));
    expect(values).toEqual([[2, 3], [3], [4]]);
    expect(await fixture.journal()).toHaveLength(3);
  });

  test("garbage written while the hub runs shows in its place, or among the dead letters if it names no mailbox", async () => {
    const { append, values, log, hubId } = await openFixture(subject);
    await append([bob], 1);
    await tools.write(hubId, "for\u001ebob", bob.key);
    await append([bob], 2);
    expect(await values(bob)).toEqual([1, "undecodable", 2]);
    await tools.write(hubId, "for nobody");
    await log.trim(0);
    expect(await log.read(deadMailbox("default"), ALL)).toMatchObject([{ type: "undecodable", raw: "for nobody" }]);
  });

  test("an append whose confirmation was lost is stored once, and keeps its place", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    proxy().partition("toClient");
    const unknown = expect(fixture.append([bob], 2)).rejects.toBeInstanceOf(BusLogUnavailable);
    await vi.waitFor(async () => expect(await tools.length(fixture.hubId)).toBe(2), { timeout: 4000 });
    proxy().cut();
    proxy().heal();
    await unknown;
    await recovered(fixture);
    await fixture.append([bob], 3);
    expect(await fixture.values(bob)).toEqual([1, 2, 3]);
  });

  test("calls fail during a silent outage, and a position from before it still acknowledges", async () => {
    const { append, values, log, warnings } = await openFixture(subject);
    await append([bob], 1, 2);
    const [first] = await log.read(bob, ALL);
    proxy().halfOpen();
    await expect(append([bob], "lost")).rejects.toThrow(/127\.0\.0\.1.* is unavailable/);
    await recovered({ log });
    await log.ack(bob, first?.position);
    await append([bob], 3);
    expect(await values(bob)).toEqual([2, 3]);
    expect(warnings).toEqual([expect.stringMatching(/unavailable/), expect.stringMatching(/available again/)]);
  });

  test("a broker that refuses or never answers stops the start, with its address, and no socket is left", async () => {
    const address = `${name}://127.0.0.1:${await freePort()}`;
    const refused = await openFixture(on(name, { url: address })).catch((error) => error);
    expect(refused).toBeInstanceOf(BusLogUnavailable);
    expect(refused.message).toContain(address);
    proxy().partition();
    onTestFinished(() => proxy().heal());
    await expect(openFixture(subject)).rejects.toBeInstanceOf(BusLogUnavailable);
    await vi.waitFor(() => expect(proxy().connections).toBe(0), { timeout: 10_000 });
  });

  test("TLS and a password are used, and no error shows the password", async () => {
    const tls = await makeCertificates();
    const { url } = await ownBroker(name, { tls, credentials: { user: "hub", password: "s3cret/@,word" } });
    const { append, values } = await openFixture(on(name, { url, tls: { ca: tls.caFile } }));
    await append([bob], 1);
    expect(await values(bob)).toEqual([1]);
    const failure = (settings: object) => openFixture(on(name, settings)).then(String, String);
    const failures = [
      await failure({ url }),
      await failure({ url: url.replace("word", "wrong"), tls: { ca: tls.caFile } }),
      await failure({ url: decodeURIComponent(url) }),
      await failure({ url: broker().url, tls: { ca: tls.caFile } }),
    ];
    const expected = [/certificate/, /WRONGPASS|Authorization/, /percent-encode/, /unavailable/];
    expect(failures).toEqual(expected.map((reason) => expect.stringMatching(reason)));
    expect(failures.join()).not.toContain("s3cret");
  });

  test("another installation with the same hub id is refused", async () => {
    const { hubId } = await openFixture(subject);
    await expect(openFixture(subject, hubId)).rejects.toThrow(/another installation of hub/);
  });

  test("trimming deletes what is old and acknowledged, also behind a message that stays unread", async () => {
    const { append, ack, values, log, clock, hubId } = await openFixture(subject);
    await append([direct("away")], "kept");
    for (const n of range(20)) await append([direct("bob", n % 2 ? "acme" : "default")], n);
    await Promise.all([ack(bob, 10), ack(direct("bob", "acme"), 10)]);
    clock.advance(HOUR);
    await append([], "recent");
    await log.trim(clock.now() - SECOND);
    expect([await tools.length(hubId), await values(direct("away"))]).toEqual([2, ["kept"]]);
  });

  test("an unread message that was deleted at the broker shows as a gap, which can be trimmed", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    await fixture.append([bob], 2);
    await fixture.reopen(() => tools.deleteFirst(fixture.hubId));
    expect(await fixture.log.read(bob, ALL)).toMatchObject([{ type: "gap", count: 1 }, { body: "2" }]);
    await fixture.ack(bob, 2);
    await fixture.log.trim(fixture.clock.now() + 1);
    expect(await tools.length(fixture.hubId)).toBe(0);
  });

  test("a stream that is deleted under the hub leaves gaps, and trimming them spares what came later", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], "lost");
    await fixture.reopen();
    await tools.deleteStream(fixture.hubId);
    await expect(fixture.append([bob], "refused")).rejects.toBeInstanceOf(BusLogUnavailable);
    await recovered(fixture);
    await fixture.append([bob], "new");
    expect(await fixture.values(bob)).toEqual(["gap", "new"]);
    await fixture.ack(bob, 1);
    await fixture.log.trim(fixture.clock.now() + 1);
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual(["new"]);
  });

  test("a start on a server without the hub's unread mail is refused, unless that is accepted", async () => {
    const fixture = await openFixture(subject);
    await fixture.append([bob], 1);
    await expect(fixture.reopen(() => tools.deleteStream(fixture.hubId))).rejects.toThrow(/1 unread.*missing_stream/);
    await expect(fixture.reopen()).rejects.toThrow(/missing_stream/);
    fixture.settings.accept_data_loss.push("missing_stream");
    await fixture.reopen();
    expect(await fixture.values(bob)).toEqual(["gap"]);
  });

  test("2,000 mailboxes share one connection, and a record for 100,000 is stored once", async () => {
    const fixture = await openFixture(subject);
    const accepted = proxy().accepted;
    const agents = range(2000).map((n) => direct(`agent-${n}`));
    await Promise.all(agents.map((agent, n) => fixture.append([agent], n)));
    const length = await tools.length(fixture.hubId);
    await fixture.append(
      range(100_000).map((n) => topic(`subscriber-${n}`)),
      "for all",
    );
    await fixture.reopen();
    const entries = await Promise.all(agents.map((agent) => fixture.log.read(agent, ALL)));
    expect(entries.flat().map(contentOf)).toEqual(range(2000));
    expect(await fixture.values(topic("subscriber-99999"))).toEqual(["for all"]);
    expect([await tools.length(fixture.hubId), proxy().accepted]).toEqual([length + 1, accepted + 1]);
  });

  test("nothing that was confirmed is lost or doubled when the broker is killed under load", async () => {
    const fixture = await openFixture(subject);
    const confirmed: number[] = [];
    let [next, until] = [0, Number.POSITIVE_INFINITY];
    const senders = range(16).map(async () => {
      while (confirmed.length < until) {
        const n = next++;
        await fixture.append([bob], n).then(
          () => confirmed.push(n),
          () => recovered(fixture),
        );
      }
    });
    await vi.waitFor(() => expect(confirmed.length).toBeGreaterThan(200), { timeout: 30_000, interval: 5 });
    await broker().restart();
    until = confirmed.length + 200;
    await Promise.all(senders);
    await fixture.reopen();
    const stored = (await fixture.log.read(bob, { ...ALL, limit: next })).map(contentOf);
    const known = new Set(stored);
    expect(stored).toEqual([...known].sort((a, b) => a - b));
    expect(confirmed.filter((n) => !known.has(n))).toEqual([]);
  });
}
