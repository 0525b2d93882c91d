import { randomTag } from "./ids.ts";

// A trial is one run of `bench` or `doctor`. Its agents, its topic and its idempotency keys all carry its id, by which
// the hub can remove them afterwards.

/** Where the owner's load tests run. Its journal is not kept. */
export const TRIAL_TENANT = "agentbus.bench";

/** An agent with such an id in its name is deleted with its mail, so no name that people would choose may fit. */
export const TRIAL_ID = /^agentbus-trial-[0-9a-v]{10}$/;

export function newTrial(): string {
  return `agentbus-trial-${randomTag()}`;
}

/** How the names of a trial's agents start. A token may act under its own subject. */
export function trialPrefix(subject: string, trial: string): string {
  return `${subject}/${trial}/`;
}

/** The trial that an agent belongs to, if any. */
export function trialOf(agent: string): string | undefined {
  const id = agent.split("/").at(-2) ?? "";
  return TRIAL_ID.test(id) ? id : undefined;
}
