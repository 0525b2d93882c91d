// Builds the page into dist/page. `npm start` and `npm test` come through here, so an up-to-date page loads no Vite.
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const within = (folder) => readdirSync(at(folder), { recursive: true }).map((path) => join(at(folder), path));

const inputs = [
  ...["src", "../client/src", "../protocol/src"].flatMap(within),
  ...["build.js", "../../package-lock.json"].map(at),
];
const builtAt = modified(at("dist/page/index.html"));

if (inputs.some((path) => modified(path) >= builtAt)) {
  const { build } = await import("vite");
  await build({
    configFile: false,
    root: at("src"),
    // Relative addresses keep working behind a proxy that adds a prefix.
    base: "./",
    // The client's worker loop, which the page never runs, imports Node modules, and Vite would warn of each.
    logLevel: "error",
    oxc: { jsx: { importSource: "preact" } },
    // The Content-Security-Policy allows nothing inline.
    build: { outDir: at("dist/page"), emptyOutDir: true, assetsInlineLimit: 0, modulePreload: false },
  });
}
