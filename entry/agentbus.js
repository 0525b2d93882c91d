#!/usr/bin/env node
const { statSync } = process.getBuiltinModule("node:fs");
const { createRequire } = process.getBuiltinModule("node:module");
const modified = (path) => statSync(new URL(path, import.meta.url), { throwIfNoEntry: false })?.mtimeMs ?? 0;

// scripts/bundle.js gives some commands a single file, which starts faster. In a clone, `tsc` alone leaves that behind.
const [command = ""] = process.argv.slice(2);
const bundle = `./dist/${command}.cjs`;
const compiled = ["protocol", "client", "hosts", "cli"].map((name) =>
  modified(`../packages/${name}/dist/.tsbuildinfo`),
);

if (/^[a-z]{1,20}$/.test(command) && modified(bundle) > Math.max(...compiled)) createRequire(import.meta.url)(bundle);
else await import("@agentbus/cli");
