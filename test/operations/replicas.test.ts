import { examineHub } from "@agentbus/hub";
import { expect, test } from "vitest";
import { useRedis } from "../../packages/storage/test/backends/redis-subject.ts";
import { refusal } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { commandOn } from "../cli/agentbus.ts";
import { siteEnv, startTestSite } from "../replicas/test-site.ts";

describeWith(["redis", "nginx"], "through replicas", () => {
  const { broker: redis } = useRedis();

  test("a follower gives the holder's metrics, findings and refusal of a backup, and cleans up a load test", async () => {
    const site = await startTestSite(siteEnv(redis(), redis()), { realTime: true });
    const { url, engine } = site.followers()[0] as ReturnType<typeof site.holder>;
    const { token } = engine.owner;
    await site.owner.send({ to: "bob", payload: 1 });

    for (const replica of [site.holder(), ...site.followers()]) {
      const scrape = await fetch(`${replica.url}/metrics`, { headers: { authorization: `Bearer ${token}` } });
      expect(await scrape.text()).toMatch(/^agent_bus_messages_total\{kind="direct",outcome="accepted".*\} 1$/m);
    }
    const findings = await examineHub({ url, token });
    expect(findings.filter(({ level }) => level === "fail")).toEqual([]);
    expect(findings.map(({ check }) => check)).toEqual(expect.arrayContaining(["state store", "round trip"]));
    const bus = site.client({ url });
    await expect(bus.call("backup", {})).rejects.toMatchObject(refusal("invalid_request", "their own tools"));

    const { agentbus } = commandOn(site.home);
    const bench = await agentbus(`bench ${url} --token ${token} --tenant default --duration 200ms --senders 2 --json`);
    expect(JSON.parse(bench.stdout).cleaned_up).toMatchObject({ agents: 3, journal_cleared: false });
    await site.restart();
    expect((await site.owner.roster()).roster.map(({ agent_id }) => agent_id)).toEqual(["owner"]);
    expect((await site.owner.call("stats", {})).unread).toBe(1);
  }, 90_000);
});
