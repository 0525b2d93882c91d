import { describe } from "vitest";
import type { Subject } from "./fixture.ts";
import { journalTests } from "./journal.ts";
import { mailboxTests } from "./mailboxes.ts";
import { modelTests } from "./model.ts";
import { recoveryTests } from "./recovery.ts";
import { stateTests } from "./state.ts";

/** The contract of `BusLog`, `StateStore` and their commit. Every backend's test file calls this. */
export function conformanceSuite(subject: Subject) {
  describe("mailboxes", () => mailboxTests(subject));
  describe("journal", () => journalTests(subject));
  describe("state", () => stateTests(subject));
  describe("model", () => modelTests(subject));
  if (subject.durable !== false) describe("recovery", () => recoveryTests(subject));
}
