import { quote } from "@agentbus/protocol";
import type { BrokerContext } from "../backend.ts";

/** The broker was reached, but the hub must not use it as it is. Retrying does not help. */
export class BrokerRefused extends Error {
  override readonly name = "BrokerRefused";
}

/** A broker setting under which accepted messages can be lost. */
export interface DataLossRisk {
  /** What the operator lists under `accept_data_loss`: the broker's own name for the setting. */
  readonly name: string;
  /** Such as "appendonly is off, so a restart of Redis loses messages". */
  readonly problem: string;
  /** Such as "set appendonly yes". */
  readonly remedy: string;
}

export function acceptsDataLoss({ accept_data_loss: accepted }: BrokerContext["settings"], name: string): boolean {
  return accepted.some((each) => each.trim().toLowerCase() === name.toLowerCase());
}

/** Throws unless the operator has accepted each risk by name. `broker` is its kind and address. */
export function refuseDataLoss(
  { settings, warn }: Pick<BrokerContext, "settings" | "warn">,
  broker: string,
  risks: readonly DataLossRisk[],
): void {
  const refused = risks.filter(({ name }) => !acceptsDataLoss(settings, name));
  if (refused.length > 0) {
    const reasons = refused.map(
      ({ name, problem, remedy }) => `${problem}: ${remedy}, or list ${quote(name)} under accept_data_loss`,
    );
    throw new BrokerRefused(`${broker} could lose messages. ${reasons.join(". ")}`);
  }
  for (const { problem } of risks) warn(`${broker} can lose messages, as accept_data_loss allows: ${problem}`);
}

/** Throws if the broker holds this hub id for another state store. `place` says what to delete to start afresh. */
export function checkInstallation(
  { hubId, installation }: Pick<BrokerContext, "hubId" | "installation">,
  broker: string,
  recorded: string,
  place: string,
): void {
  if (recorded === installation) return;
  throw new BrokerRefused(
    `${broker} holds the mail of another installation of hub ${quote(hubId)} (${quote(recorded)}; this one is ` +
      `${quote(installation)}): give this hub another id, start it from that installation's home, ` +
      `or delete ${place} to discard that mail`,
  );
}
