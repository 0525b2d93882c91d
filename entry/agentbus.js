#!/usr/bin/env node
const { statSync } = process.getBuiltinModule("node:fs");
const modified = (path) => statSync(new URL(path, import.meta.url), { throwIfNoEntry: false })?.mtimeMs ?? 0;

// scripts/bundle.js gives some commands a single file, which starts faster. In a clone, `tsc` alone leaves that behind.
const [command = ""] = process.argv.slice(2);
const bundle = `./dist/${command}.cjs`;
const bundledAt = /^[a-z]{1,20}$/.test(command) ? modified(bundle) : 0;
const isOlder = (name) => modified(`../packages/${name}/dist/.tsbuildinfo`) < bundledAt;

if (["protocol", "client", "cli"].every(isOlder)) {
  process.getBuiltinModule("node:module").createRequire(import.meta.url)(bundle);
} else await import("@agentbus/cli");
