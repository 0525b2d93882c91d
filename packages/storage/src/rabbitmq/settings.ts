import { MIB } from "@agentbus/protocol";
import { z } from "zod";
import { tlsSettings } from "../tls-settings.ts";

export const rabbitmqSettings = z.strictObject({
  /** One `amqp://` or `amqps://` URL, or those of a cluster's nodes with commas between. */
  url: z.string().optional(),
  tls: tlsSettings.optional(),
  /** The type of new mailboxes' queues. A mailbox keeps the type that it was created with. */
  queue_type: z.enum(["quorum", "classic"]).default("quorum"),
  /** The management plugin's address. AMQP alone does not show policies. */
  management_url: z.string().optional(),
  /** The broker's setting of the same name, which AMQP does not show either. */
  max_message_size: z
    .int()
    .positive()
    .default(16 * MIB),
});

export type QueueType = z.output<typeof rabbitmqSettings>["queue_type"];
