import { z } from "zod";
import { action } from "./define.ts";
import { count, label, pageSize, scope, time } from "./fields.ts";

export const presence = z.enum(["online", "offline"]);

export const agent = z.object({
  agent_id: z.string(),
  provider: z.string().optional(),
  host: z.string().optional(),
  capabilities: z.array(z.string()),
  summary: z.string().optional(),
  scope,
  presence,
  status: z.string(),
  load: z.number().optional(),
  last_seen: time,
});

export const durability = z.object({
  survives_restart: z.boolean(),
  survives_power_loss: z.boolean(),
  failover: z.boolean().describe("Whether it can outlive the loss of a machine."),
  summary: z.string(),
});

export const presenceActions = {
  register: action({
    role: "agent",
    help: "Say who you are and what you can do. What you leave out stays as it was.",
    input: {
      provider: label.optional().describe("The model or product behind the agent."),
      host: label.optional().describe("Where it runs."),
      capabilities: z.array(label).max(64).optional().describe("What others can find it by."),
      summary: z.string().max(1024).optional().describe("What it is working on."),
      scope: scope.optional().describe("commons shows the agent to linked hubs. Default private."),
      instance: label.optional().describe("This process's own id. A second live instance of a name gets conflict."),
    },
    output: { agent },
  }),
  heartbeat: action({
    role: "agent",
    help: "Stay online, and say how busy you are.",
    input: {
      status: label.optional().describe("idle, busy, or your own word."),
      load: z.number().min(0).optional().describe("How loaded you are, on your own scale."),
    },
    output: {},
  }),
  leave: action({
    role: "agent",
    help: "Go offline at once. Your mail and subscriptions are kept.",
    input: {},
    output: {},
  }),
  roster: action({
    role: "agent",
    help: "List agents, those online first.",
    input: {
      capability: label.optional().describe("Only agents with this capability."),
      provider: label.optional().describe("Only agents of this provider."),
      online_only: z.boolean().optional().describe("Leave out those offline."),
      limit: pageSize.optional().describe("At most this many. Default all."),
    },
    output: { roster: z.array(agent), total: count.describe("How many matched, before limit.") },
  }),
  status: action({
    role: "agent",
    help: "Describe the hub: its backend, what that guarantees, and its agents and subscribed topics.",
    input: {},
    output: {
      hub: z.string(),
      log_backend: z.string(),
      durability,
      agents: count,
      online: count,
      topics: z.array(z.object({ topic: z.string(), subscribers: count })),
      subscriptions: z.array(z.string()).describe("Your own."),
    },
  }),
};
