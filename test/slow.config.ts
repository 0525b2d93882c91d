import { defineConfig } from "vitest/config";

/** Tests that take minutes, for `npm run test:slow`. */
export default defineConfig({
  test: {
    include: ["packages/*/test/**/*.slow.ts", "test/**/*.slow.ts"],
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
