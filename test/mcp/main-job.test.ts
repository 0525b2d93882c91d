import { test } from "vitest";
import { mainJob } from "../support/main-job.ts";

test("two MCP clients and curl talk through a hub that is killed, and nothing is lost", () => mainJob());
