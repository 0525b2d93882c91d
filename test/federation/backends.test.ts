import { expect, it, onTestFinished } from "vitest";
import { describeWith } from "../brokers/describe-with.ts";
import { startBroker } from "../brokers/index.ts";
import { startLoad } from "../faults/index.ts";
import { settled } from "./mesh.ts";
import { linkSites, startSite } from "./sites.ts";

describeWith(["rabbitmq", "kafka"], "a mesh of an embedded, a RabbitMQ and a Kafka hub", () => {
  it("gives every subscriber one copy, in order, over two paths that break", { timeout: 180_000 }, async () => {
    const onBroker = async (name: "rabbitmq" | "kafka") => {
      const broker = await startBroker(name);
      onTestFinished(() => broker.stop());
      return startSite(name, { env: broker.env });
    };
    const sites = await Promise.all([startSite("embedded"), onBroker("rabbitmq"), onBroker("kafka")]);
    for (const { id, owner } of sites) expect((await owner.call("status", {})).log_backend).toBe(id);
    const [embedded, rabbitmq, kafka] = sites;
    const terms = { transit: true, timeout: "15s" };
    const links = [
      await linkSites(embedded, rabbitmq, terms),
      await linkSites(rabbitmq, kafka, terms),
      await linkSites(kafka, embedded, terms),
    ];

    const load = await startLoad({ sites, writers: 6, pauseMs: 20, drainMs: 90_000 });
    for (const proxies of links) {
      await load.more("accepted", 200);
      for (const proxy of proxies) proxy.refuse();
      await load.more("accepted", 200);
      for (const proxy of proxies) proxy.heal();
    }
    expect((await load.verify()).received).toBeGreaterThan(1200);
    await settled(...sites);
  });
});
