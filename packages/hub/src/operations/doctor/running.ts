import type { AgentBus } from "@agentbus/client";
import { BusError, errorMessage, type Finding, hasRole, newTrial, SECOND, trialPrefix } from "@agentbus/protocol";
import { attempt, failure, fine, warning } from "./findings.ts";

const ARRIVAL_MS = 10 * SECOND;

/** Sends a message to an agent of its own, receives it and acknowledges it. */
async function roundTrip(agent: AgentBus, trial: string): Promise<Finding> {
  const start = performance.now();
  try {
    const { msg_group } = await agent.send({ to: agent.agent, payload: "doctor", idempotency_key: trial });
    const { messages, cursor } = await agent.receive({ wait_ms: ARRIVAL_MS });
    if (!messages.some((message) => message.msg_group === msg_group)) throw new Error("the message never arrived");
    await agent.ack({ cursor });
    return fine("round trip", `sent, received and acknowledged in ${(performance.now() - start).toFixed(1)} ms`);
  } catch (error) {
    if (error instanceof BusError && error.code === "policy_denied") {
      return warning("round trip", error.message, 'allow bus.send for the agent "*/agentbus-*" to have it checked');
    }
    return failure("round trip", errorMessage(error), "mend what else is listed here, and read the hub's log");
  }
}

/** What a hub shows of itself to the holder of a token. It rejects if the hub does not take the token. */
export async function checkRunning(bus: AgentBus): Promise<Finding[]> {
  const { sub, roles } = await bus.call("whoami", {});
  const trial = newTrial();
  if (!hasRole(roles, "operator")) {
    // Only an operator can remove a trial's agent, so this one is used again and again.
    const trip = hasRole(roles, "agent") ? [await roundTrip(bus.as(`${sub}/agentbus-doctor`), trial)] : [];
    return [
      ...trip,
      warning("token", "it is not an operator's, so most checks were left out", "pass an operator's token"),
    ];
  }
  const fix = "read the hub's log";
  const inside = await attempt("hub", fix, async () => (await bus.call("diagnose", {})).findings);
  const trip = await roundTrip(bus.as(`${trialPrefix(sub, trial)}doctor`), trial);
  // If this fails, so has the round trip, and the next trial removes what is left.
  await bus.call("end_trial", { id: trial }).catch(() => {});
  return [...inside, trip];
}
