import type { Row } from "../row.ts";
import { backlog } from "./backlog.ts";
import { command } from "./command.ts";
import { crowd } from "./crowd.ts";
import { eachBroker } from "./each-broker.ts";
import { fanOut } from "./fan-out.ts";
import { federation } from "./federation.ts";
import { firehose } from "./firehose.ts";
import { idle } from "./idle.ts";
import { mcpSend } from "./mcp-send.ts";
import { outage } from "./outage.ts";
import { ping } from "./ping.ts";
import { replicas } from "./replicas.ts";
import { rest } from "./rest.ts";
import { sizes } from "./sizes.ts";
import { pendingTasks, tasks } from "./tasks.ts";

export const ROWS: Row[] = [
  crowd,
  firehose,
  fanOut,
  ping,
  rest,
  mcpSend,
  tasks,
  pendingTasks,
  command,
  ...eachBroker,
  ...replicas,
  federation,
  outage,
  idle,
  backlog,
  sizes,
];
