import type { Row } from "../row.ts";
import { command } from "./command.ts";
import { crowd } from "./crowd.ts";
import { fanOut } from "./fan-out.ts";
import { firehose } from "./firehose.ts";
import { ping } from "./ping.ts";
import { rest } from "./rest.ts";

export const ROWS: Row[] = [crowd, firehose, fanOut, ping, rest, command];
