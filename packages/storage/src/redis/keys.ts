import { brokerName } from "../broker/names.ts";

/** One of a hub's keys, such as `berlin:agent_bus:log`. */
export const hubKey = (hubId: string, name: string): string =>
  brokerName([hubId, "agent_bus", name], { separator: ":" });
