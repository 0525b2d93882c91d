import { type AgentBus, type ConnectOptions, connect } from "@agentbus/client";
import { flood, type LoadClient, openTraffic, type Shape, sdkDriver } from "@agentbus/client/load";
import {
  DEFAULT_TENANT,
  errorMessage,
  hasRole,
  newTrial,
  type Output,
  patternCovers,
  quote,
  SECOND,
  TRIAL_TENANT,
  trialPrefix,
} from "@agentbus/protocol";
import { CommandError } from "../frame/exit.ts";
import { note } from "../frame/output.ts";
import { Stopwatch } from "./stopwatch.ts";

const CLEAN_UP_RETRY_MS = 10 * SECOND;

interface LoadTest {
  readonly shape: Shape;
  readonly payloadBytes: number;
  readonly seconds: number;
  readonly rate?: number;
  readonly signal: AbortSignal;
  /** Called each second with the messages confirmed so far. */
  onProgress(messages: number): void;
}

export interface LoadResult extends ReturnType<Stopwatch["read"]> {
  readonly backend: string;
  readonly tenant: string;
  readonly messages: number;
  readonly messages_per_second: number;
  readonly deliveries_per_second: number;
  readonly cleaned_up: Output<"end_trial">;
}

/** The trial's keys replace the SDK's own, so that the hub can find their markers afterwards. */
function keyed(bus: AgentBus, nextKey: () => string): LoadClient {
  return {
    send: ({ to, topic, payload }) => bus.send({ to, topic, payload, idempotency_key: nextKey() }),
    receive: (input) => bus.receive(input),
    ack: (input) => bus.ack(input),
    subscribe: (input) => bus.subscribe(input),
  };
}

async function runTrial(
  options: ConnectOptions,
  sub: string,
  trial: string,
  test: LoadTest,
): Promise<Omit<LoadResult, "tenant" | "cleaned_up">> {
  const clients: AgentBus[] = [];
  const stopwatch = new Stopwatch();
  let backend = "";
  let sends = 0;
  const nextKey = (): string => `${trial}-${(sends++).toString(32).padStart(7, "0")}`;
  const open = async (agent: string): Promise<LoadClient> => {
    test.signal.throwIfAborted();
    const bus = await connect({ ...options, agent });
    clients.push(bus);
    backend ||= (await bus.call("status", {})).log_backend;
    return keyed(bus, nextKey);
  };
  let onReadFailure: (error: unknown) => void = () => {};
  const readFailure = new Promise<never>((_, reject) => (onReadFailure = reject));
  let progress: NodeJS.Timeout | undefined;
  const measure = async (): Promise<number> => {
    const driver = stopwatch.timing(sdkDriver(open, onReadFailure));
    const names = { prefix: trialPrefix(sub, trial), topic: trial };
    const traffic = await openTraffic(driver, test.shape, test.payloadBytes, names);
    progress = setInterval(() => test.onProgress(stopwatch.confirmations), SECOND);
    return flood(traffic, test);
  };
  try {
    const deliveries = await Promise.race([measure(), readFailure]);
    const rates = {
      messages_per_second: deliveries / (test.shape.subscribers ?? 1),
      deliveries_per_second: deliveries,
    };
    return { backend, messages: stopwatch.confirmations, ...rates, ...stopwatch.read() };
  } finally {
    clearInterval(progress);
    await Promise.all(clients.map((client) => client.close()));
  }
}

/** A real subscriber's mailbox would fill with the test's messages, and then miss those that it is there for. */
async function checkUnheard(operator: AgentBus, tenant: string, topic: string): Promise<void> {
  const { topics } = await operator.call("status", { tenant });
  const wide = topics.find((each) => patternCovers(each.topic, topic));
  if (!wide) return;
  throw new CommandError(
    `a subscriber of ${quote(wide.topic)} in the tenant ${tenant} would get every message: leave out --recipients, or use another tenant`,
    "conflict",
  );
}

/** Loads a live hub through agents of its own, and removes them however it ends. */
export async function loadTest(given: ConnectOptions, test: LoadTest): Promise<LoadResult> {
  const operator = await connect({ ...given, env: { ...process.env, AGENT_BUS_AGENT: undefined } });
  try {
    const { sub, roles, tenant: own } = await operator.call("whoami", {});
    if (!hasRole(roles, "operator")) {
      throw new CommandError(
        "only an operator can remove a load test's agents afterwards: pass an operator's token",
        "denied",
      );
    }
    // Only the owner may leave its token's tenant.
    const tenant = given.tenant ?? (sub === "owner" && own === DEFAULT_TENANT ? TRIAL_TENANT : own);
    const id = newTrial();
    if (test.shape.subscribers) await checkUnheard(operator, tenant, id);
    const cleanUp = (): Promise<Output<"end_trial">> =>
      operator.call("end_trial", { id, tenant }, { retryMs: CLEAN_UP_RETRY_MS });
    const result = await runTrial({ ...given, tenant }, sub, id, test).catch(async (error) => {
      await cleanUp().catch((cause) => note(`The next load test removes this one's agents: ${errorMessage(cause)}`));
      throw error;
    });
    return { ...result, tenant, cleaned_up: await cleanUp() };
  } finally {
    await operator.close();
  }
}
