import { expect, test } from "vitest";
import { resolveBackend, storageSettings } from "../src/index.ts";

const resolve = (settings: object) => resolveBackend(storageSettings.parse(settings));
const redis = { url: "redis://127.0.0.1:1" };
const kafka = { bootstrap_servers: "127.0.0.1:1" };

test("the chosen backend wins, then the first configured broker, then embedded", () => {
  expect(resolve({ log_backend: " Memory", redis })).toBe("memory");
  expect(resolve({ redis, kafka })).toBe("kafka");
  expect(resolve({})).toBe("embedded");
});

test("a chosen broker with no address names the variable to set", () => {
  expect(() => resolve({ log_backend: "nats", redis })).toThrow(/set AGENT_BUS_NATS_URL/);
});
