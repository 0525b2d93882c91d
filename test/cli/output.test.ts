import { expect, it } from "vitest";
import { jsonLine, safeText } from "../../packages/cli/src/frame/output.ts";

it("escapes invisible characters, in JSON of the same value", () => {
  const text = "a\u200b\u2060\ufeff\u{e0041}\u{e0100}";
  expect(safeText(text)).toBe(String.raw`a\u200b\u2060\ufeff\udb40\udc41\udb40\udd00`);
  expect(JSON.parse(jsonLine({ text }))).toEqual({ text });
});

it("leaves the joiners and selectors that emoji and scripts need", () => {
  const text = "\u2764\ufe0f\u200d\u{1f525} \u0645\u06cc\u200c\u0631\u0648\u0645";
  expect(safeText(text)).toBe(text);
});
