import { describe } from "vitest";
import { deadLetterTests } from "./dead-letters.ts";
import { directMailTests } from "./direct-mail.ts";
import { lockTests } from "./locks.ts";
import { modelTests } from "./model.ts";
import { policyTests } from "./policy.ts";
import { presenceTests } from "./presence.ts";
import type { StartHub } from "./steps.ts";
import { taskTests } from "./tasks.ts";
import { taskOversightTests } from "./tasks-oversight.ts";
import { topicTests } from "./topics.ts";

/** What a hub does, as its users see it. It must hold unchanged on every backend. */
export function behaviourSuite(start: StartHub, { modelRuns = 3 } = {}) {
  describe("direct mail", () => directMailTests(start));
  describe("topics", () => topicTests(start));
  describe("presence", () => presenceTests(start));
  describe("locks", () => lockTests(start));
  describe("dead letters", () => deadLetterTests(start));
  describe("policy", () => policyTests(start));
  describe("tasks", () => taskTests(start));
  describe("task oversight", () => taskOversightTests(start));
  describe("model", () => modelTests(start, modelRuns));
}
