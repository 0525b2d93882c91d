import { indexOf, type Payload, payloadMaker } from "@agentbus/client/load";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { startRedis } from "../../test/brokers/index.ts";
import { startBenchHub } from "../hub.ts";
import { median } from "../median.ts";
import type { Contender, Figures, Row } from "../row.ts";
import { clientVersion } from "../systems/client-version.ts";

const WORKERS = 16;
const IN_FLIGHT = 128;

const times = <Each>(length: number, make: (index: number) => Each): Each[] =>
  Array.from({ length }, (_, index) => make(index));

/** Keeps a window of tasks under way. One counts once its worker has had its completion confirmed. */
class Window {
  readonly #open = new Map<number, () => void>();
  #next = 0;

  finished(payload: Payload): void {
    const finish = this.#open.get(indexOf(payload));
    if (!finish) throw new Error(`task ${indexOf(payload)} finished twice`);
    this.#open.delete(indexOf(payload));
    finish();
  }

  async run(seconds: number, dispatch: (index: number) => Promise<unknown>): Promise<Figures> {
    const [start, first] = [performance.now(), this.#next];
    const lane = async (): Promise<void> => {
      while (performance.now() - start < seconds * 1000) {
        const index = this.#next++;
        await Promise.all([new Promise<void>((resolve) => this.#open.set(index, resolve)), dispatch(index)]);
      }
    };
    await Promise.all(times(IN_FLIGHT, lane));
    return { rate: ((this.#next - first) * 1000) / (performance.now() - start) };
  }
}

const agentbus: Contender = {
  name: "agentbus",
  needs: [],
  async prepare({ payloadBytes }) {
    const [hub, window, payload] = [await startBenchHub(), new Window(), payloadMaker(payloadBytes)];
    const planner = await hub.connect("planner");
    const workers = await Promise.all(times(WORKERS, (index) => hub.connect(`worker-${index}`)));
    const working = workers.map((bus) => {
      return bus.work(() => "ok", { onSettled: (_, after) => window.finished(after?.context as Payload) });
    });
    // BullMQ tells a dispatcher nothing unless asked. Here it gets each outcome as mail, and has to read it.
    const reading = (async (): Promise<void> => {
      for await (const _ of planner.messages());
    })();
    return {
      version: hub.version,
      run: (seconds) =>
        window.run(seconds, (index) => planner.dispatch({ objective: "review", context: payload(index) })),
      async stop() {
        await hub.stop();
        await Promise.all([...working, reading]);
      },
    };
  },
};

const bullmq: Contender = {
  name: "bullmq",
  needs: ["redis"],
  async prepare({ payloadBytes }) {
    const [broker, window, payload] = [await startRedis({ benchmark: true }), new Window(), payloadMaker(payloadBytes)];
    const connections = times(WORKERS + 1, () => new Redis(broker.url, { maxRetriesPerRequest: null }));
    const [own, ...others] = connections as [Redis, ...Redis[]];
    const queue = new Queue<Payload>("tasks", { connection: own });
    const workers = others.map((connection) => {
      return new Worker<Payload>("tasks", async () => "ok", { connection }).on("completed", (job) =>
        window.finished(job.data),
      );
    });
    await Promise.all([queue, ...workers].map((each) => each.waitUntilReady()));
    return {
      version: `${clientVersion("bullmq")} on Redis, appendfsync always`,
      run: (seconds) => window.run(seconds, (index) => queue.add("review", payload(index), { attempts: 3 })),
      async stop() {
        await Promise.all([queue, ...workers].map((each) => each.close()));
        for (const connection of connections) connection.disconnect();
        await broker.stop();
      },
    };
  },
};

export const tasks: Row = {
  name: "tasks",
  shape: `dispatch, claim, complete; ${WORKERS} workers with a connection each, ${IN_FLIGHT} tasks under way`,
  metrics: { rate: { unit: "tasks/s", better: "higher" } },
  contenders: [agentbus, bullmq],
  targets: [{ subject: "agentbus", metric: "rate", against: ["bullmq"], floor: 1, goal: 2 }],
};

function withPending(name: string, count: number): Contender {
  return {
    name,
    needs: [],
    async prepare({ payloadBytes }) {
      const [hub, payload] = [await startBenchHub(), payloadMaker(payloadBytes)];
      const bus = await hub.connect("worker");
      const dispatch = (index: number): Promise<unknown> =>
        bus.dispatch({ objective: "review", kind: `kind-${index % 1000}`, context: payload(index) });
      for (let done = 0; done < count; done += 100) await Promise.all(times(100, (index) => dispatch(done + index)));
      return {
        version: hub.version,
        async run(seconds) {
          const claims: number[] = [];
          for (const end = performance.now() + seconds * 1000; performance.now() < end; ) {
            const start = performance.now();
            const { task, lease = "" } = await bus.call("claim", {});
            claims.push(performance.now() - start);
            if (!task) throw new Error("a claim found no task");
            await Promise.all([
              bus.call("complete", { task_id: task.task_id, lease, output: "ok" }),
              dispatch(claims.length),
            ]);
          }
          return { claim: median(claims) };
        },
        stop: () => hub.stop(),
      };
    },
  };
}

export const pendingTasks: Row = {
  name: "pending-tasks",
  shape: "one claim at a time, with 100 or 100,000 tasks pending over up to 1,000 topics",
  metrics: { claim: { unit: "ms", better: "lower" } },
  contenders: [withPending("100000-pending", 100_000), withPending("100-pending", 100)],
  targets: [{ subject: "100000-pending", metric: "claim", against: ["100-pending"], floor: 1.25, goal: 1 }],
};
