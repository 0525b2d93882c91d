import { A2A_VERSION, BATCH_TYPE, STRUCTURED_TYPE } from "@agentbus/gateways";
import { PATHS, TASK_STATES } from "@agentbus/protocol";
import { identityFields, listenInput } from "@agentbus/protocol/actions";
import { z } from "zod";
import { json, jsonSchema, listOf, oneOrBatch, ref, refusals } from "./schemas.ts";

const cloudEvent = z.looseObject({
  specversion: z.literal("1.0"),
  id: z.string(),
  source: z.string(),
  type: z.string().describe("Its topic. One that has six segments and ends in .pending makes a task."),
  data: z.unknown().optional(),
  data_base64: z.string().optional(),
});

const taken = z.object({ ok: z.literal(true), duplicate: z.boolean().optional() });
const names = z.array(z.string());
const receipts = [
  taken.extend({ msg_group: z.string(), delivered: names, skipped: names.optional() }),
  taken.extend({ task_id: z.string(), ticket_id: z.string(), state: z.enum(TASK_STATES) }),
];

const rpc = z.object({ jsonrpc: z.literal("2.0"), id: z.union([z.string(), z.number(), z.null()]).optional() });
const rpcRequest = rpc.extend({
  method: z.enum(["SendMessage", "SendStreamingMessage", "GetTask", "ListTasks", "CancelTask", "SubscribeToTask"]),
  params: z.looseObject({}).optional(),
});
const rpcReply = rpc.extend({
  result: z.unknown().optional(),
  error: z.looseObject({ code: z.int(), message: z.string() }).optional(),
});

export const GATEWAY_SCHEMAS = {
  CloudEvent: jsonSchema(cloudEvent, "input"),
  EventReply: { anyOf: [...receipts.map((receipt) => jsonSchema(receipt, "output")), ref("Failure")] },
  A2aRequest: jsonSchema(rpcRequest, "input"),
  A2aReply: jsonSchema(rpcReply, "output"),
};

function parameters(place: "query" | "header", fields: Record<string, z.ZodType>): object[] {
  return Object.entries(fields).map(([name, field]) => ({
    name,
    in: place,
    required: !field.safeParse(undefined).success,
    schema: jsonSchema(field, "input"),
  }));
}

const inBinaryMode = z.string().optional().describe("For the binary mode, which has a ce- header for each attribute.");
const eventStream = { "text/event-stream": { schema: { type: "string" } } };

export const GATEWAY_PATHS = {
  [PATHS.events]: {
    parameters: parameters("query", { agent_id: identityFields.agent_id, tenant: identityFields.tenant }),
    post: {
      operationId: "sendEvents",
      summary: "Put CloudEvents on the bus, as messages or tasks",
      parameters: parameters("header", {
        "ce-specversion": inBinaryMode,
        "ce-id": inBinaryMode,
        "ce-source": inBinaryMode,
        "ce-type": inBinaryMode,
      }),
      requestBody: {
        description: "One event, a batch of them, or in the binary mode an event's data",
        content: {
          [STRUCTURED_TYPE]: { schema: ref("CloudEvent") },
          [BATCH_TYPE]: { schema: listOf("CloudEvent") },
          "*/*": {},
        },
      },
      responses: {
        200: json("Its receipt, or one for each event", oneOrBatch("EventReply")),
        // A batch in which any event failed has that failure's status.
        ...refusals({ oneOf: [ref("Failure"), listOf("EventReply")] }),
      },
    },
    get: {
      operationId: "followEvents",
      summary: "Follow live topic messages, as CloudEvents",
      parameters: parameters("query", { topic: listenInput.shape.topic }),
      responses: {
        200: { description: "A frame for each event, and frames named dropped and error", content: eventStream },
        ...refusals(ref("Failure")),
      },
    },
  },
  [PATHS.a2a]: {
    post: {
      operationId: "a2a",
      summary: "Hand out tasks and follow them, in A2A over JSON-RPC",
      externalDocs: { url: "https://a2a-protocol.org/latest/specification/" },
      parameters: parameters("header", { "A2A-Version": z.literal(A2A_VERSION) }),
      requestBody: { required: true, ...json("One JSON-RPC request", ref("A2aRequest")) },
      responses: {
        200: {
          description: "Its reply, or for a streaming method a frame for each reply",
          content: { "application/json": { schema: ref("A2aReply") }, ...eventStream },
        },
        ...refusals({ anyOf: [ref("A2aReply"), ref("Failure")] }),
      },
    },
  },
};
