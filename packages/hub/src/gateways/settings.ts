import { faultInSubjects } from "@agentbus/gateways";
import { claimPattern, DAY, DEFAULT_TENANT, MINUTE, RESERVED_SENDER, SECOND } from "@agentbus/protocol";
import { fields } from "@agentbus/protocol/actions";
import { tlsSettings } from "@agentbus/storage";
import { z } from "zod";

const workers = z.strictObject({
  topic: fields.checkedString(claimPattern),
  concurrency: z.int().min(1).max(1000).default(10),
  timeout: fields.durationSetting
    .refine((ms) => ms >= SECOND && ms <= 7 * DAY, { error: "give a time from 1s to 7d" })
    .default(5 * MINUTE),
});

export const natsBridgeSettings = z
  .strictObject({
    url: z.string(),
    tls: tlsSettings.optional(),
    credentials_file: z.string().optional(),
    stream: z
      .string()
      .regex(/^[\w-]{1,64}$/, { error: "name the stream with letters, digits, _ and -" })
      .default("SWARM"),
    roots: z
      .array(fields.topic.refine((root) => !root.includes("."), { error: "give one segment, such as swarm" }))
      .default(["swarm"]),
    topics: z.array(fields.pattern).default([]),
    workers: z.array(workers).default([]),
    agent: fields.name
      .refine((name) => name !== RESERVED_SENDER, { error: "that name is the hub's own: choose another" })
      .default("nats-bridge"),
    tenant: fields.tenant.default(DEFAULT_TENANT),
  })
  .superRefine((settings, context) => {
    const message = faultInSubjects(settings);
    if (message) context.addIssue({ code: "custom", message });
  });
