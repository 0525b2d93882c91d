import { flood, openTraffic, type Sender, type Shape, type Traffic } from "@agentbus/client/load";
import { median } from "./median.ts";
import type { Contender, Figures } from "./row.ts";
import type { System } from "./system.ts";

export type { Shape };

/** Measures `rate`, in deliveries per second. */
export function throughput(system: System, shape: Shape): Contender {
  return contender(system, shape, async (traffic, seconds) => ({ rate: await flood(traffic, { seconds }) }));
}

/** Measures `latency`: the median milliseconds from send to receipt, one message at a time. */
export function latency(system: System): Contender {
  return contender(system, { senders: 1, inFlight: 1 }, async ({ ledger, senders, sendNext, finish }, seconds) => {
    const times: number[] = [];
    const end = performance.now() + seconds * 1000;
    const keepPinging = async (sender: Sender): Promise<void> => {
      do {
        const sentAt = performance.now();
        await Promise.all([sendNext(sender), ledger.fallsTo(0).then(() => times.push(performance.now() - sentAt))]);
      } while (performance.now() < end);
    };
    await finish(Promise.all(senders.map(keepPinging)));
    return { latency: median(times) };
  });
}

function contender(
  system: System,
  shape: Shape,
  run: (traffic: Traffic, seconds: number) => Promise<Figures>,
): Contender {
  return {
    name: system.name,
    needs: system.needs,
    async prepare({ payloadBytes }) {
      const driver = await system.start();
      const traffic = await openTraffic(driver, shape, payloadBytes);
      return { version: driver.version, run: (seconds) => run(traffic, seconds), stop: () => driver.stop() };
    },
  };
}
