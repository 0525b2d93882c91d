import { createClient } from "@agentbus/client";
import { expect, onTestFinished, test } from "vitest";
import { drain, eventually, payloads, range, sendAll } from "../behaviour/steps.ts";
import type { Broker } from "../brokers/index.ts";
import { siteOf, startLoad } from "../faults/index.ts";
import type { HubProcess } from "../support/hub-process.ts";
import { type ProcessSite, startProcessSite } from "./process-site.ts";
import { startTaskLoad } from "./task-load.ts";

interface Scene {
  site: ProcessSite;
  holder: HubProcess;
  redis: Broker;
  /** Resolves once the site has taken more messages. */
  goesOn(): Promise<void>;
  /** Resolves once a replica other than `holder` runs the core. */
  successor(): Promise<HubProcess>;
  /** The unread mail that the successor has for the reader of the cursors. */
  unreadAtSuccessor(): Promise<unknown[]>;
  client(url?: string): ReturnType<typeof createClient>;
}

const FAULTS = {
  "the holder is killed, and then a follower": async ({ site, holder, unreadAtSuccessor, goesOn }) => {
    await holder.kill();
    expect(await unreadAtSuccessor()).toEqual(range(6));
    await holder.restart();
    await goesOn();
    const follower = site.replicas.find((each) => each !== holder && !site.holders().includes(each)) as HubProcess;
    await follower.restart();
  },

  "the holder is paused past its lease, and resumed": async ({
    holder,
    successor,
    unreadAtSuccessor,
    goesOn,
    client,
  }) => {
    const stale = client(holder.url);
    const { token, info } = await stale.call("create_token", { name: "revoked-meanwhile" });
    const revoked = createClient({ url: holder.url, token, env: {} });
    onTestFinished(() => revoked.close());
    await revoked.call("whoami", {});
    process.kill(holder.pid, "SIGSTOP");
    // The reader had been handed some of these and had not acknowledged them, so RabbitMQ holds them for the paused process.
    expect(await unreadAtSuccessor()).toEqual(range(6));
    await goesOn();
    await client((await successor()).url).call("revoke_token", { id: info.id });
    const late = revoked.call("whoami", {}).catch((error) => error);
    process.kill(holder.pid, "SIGCONT");
    expect(await late).toMatchObject({ code: "unauthenticated" });
    await eventually(() => expect(holder.log).toMatch(/has lost the lease[\s\S]*this replica follows/));
  },

  "Redis is killed and restarted": async ({ redis, holder }) => {
    await redis.restart();
    await eventually(() => expect(holder.log).toMatch(/has lost the lease[\s\S]*this replica (holds|follows)/));
  },

  "each replica is restarted in turn, unseen by the SDK": async ({ site, goesOn, client }) => {
    const sender = client().as("steady");
    let [sent, rolling] = [0, true];
    const sending = (async () => {
      while (rolling) await sendAll(sender, { to: "watcher" }, [sent++, sent++, sent++]);
    })();
    sending.catch(() => {});
    for (let turn = 0; turn < 4; turn++) {
      const replica = (turn === 3 ? site.holders()[0] : site.replicas[turn]) as HubProcess;
      expect(await replica.kill("SIGTERM")).toBe(0);
      await replica.restart();
      await goesOn();
    }
    rolling = false;
    await sending;
    expect(await drain(client().as("watcher"))).toEqual(range(sent));
  },
} satisfies Record<string, (scene: Scene) => Promise<void>>;

export type Fault = keyof typeof FAULTS;

/** Each fault under a load of mail and tasks, which reaches the site through nginx and at each replica. */
export function faultTests(broker: () => Broker, redis: () => Broker, faults = Object.keys(FAULTS) as Fault[]) {
  test.each(faults)("nothing is lost, no task has two holders and cursors work on when %s", async (fault) => {
    const site = await startProcessSite(broker(), redis());
    onTestFinished(() => site.stop());
    const { replicas, ownerToken } = site;
    const [holder, ...followers] = replicas as [HubProcess, HubProcess, HubProcess];
    const client = (url = site.url) => {
      const bus = createClient({ url, token: ownerToken, env: {}, retryMs: 60_000 });
      onTestFinished(() => bus.close());
      return bus;
    };
    const reader = (url: string) => client(url).as("reader");
    await sendAll(client(), { to: "reader" }, range(6));
    const cursors: string[] = [];
    for (const [n, { url }] of replicas.entries()) cursors.push((await reader(url).receive({ limit: n + 1 })).cursor);

    const urls = [...replicas.map(({ url }) => url), site.url];
    const load = await startLoad({
      sites: urls.map((url) => siteOf({ url, ownerToken })),
      duplicates: "after-unknown",
      pauseMs: 20,
    });
    const workers = urls.map((url, n) => client(url).as(`worker-${n}`));
    const tasks = await startTaskLoad(client(followers[0].url).as("dispatcher"), workers);
    const goesOn = () => load.more("accepted", 150);
    const successor = () => eventually(() => site.holders().find((each) => each !== holder) ?? expect.unreachable());
    const unreadAtSuccessor = async () => payloads(await reader((await successor()).url).receive());

    await goesOn();
    await FAULTS[fault]({ site, holder, redis: redis(), goesOn, unreadAtSuccessor, successor, client });
    await goesOn();
    await load.verify();
    await tasks.verify();
    for (const [n, since] of cursors.entries()) {
      const { url } = replicas[(n + 1) % replicas.length] as HubProcess;
      expect(payloads(await reader(url).receive({ since }))).toEqual(range(6).slice(n + 1));
    }
    expect(site.holders()).toHaveLength(1);
    // Work that a lost lease cuts short is logged, and nothing else may fail.
    const faults = replicas.flatMap(({ log }) => log.match(/"during":.*/g) ?? []);
    expect(faults.filter((line) => !/is unavailable|lease/.test(line))).toEqual([]);
  });
}
