// Joins all that a short command loads into one file, which entry/agentbus.js prefers. Loading some forty small modules
// takes Node as long as everything else that `agentbus send` does.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

/** The commands that scripts run over and over. None of them may depend on where its own files are. */
const COMMANDS = ["send", "receive"];

/** Leaves out the other commands, and third-party packages, which load from node_modules if they are ever needed. */
const only = (command) => ({
  name: "only",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\/commands\// }, ({ path }) =>
      path === `./commands/${command}.js` ? undefined : { external: true },
    );
    bundler.onResolve({ filter: /^@agentbus\// }, ({ path }) => ({
      path: fileURLToPath(import.meta.resolve(path)),
      sideEffects: false,
    }));
  },
});

mkdirSync("entry/dist", { recursive: true });
for (const command of COMMANDS) {
  const { outputFiles } = await build({
    entryPoints: ["./packages/cli/dist/index.js"],
    bundle: true,
    packages: "external",
    platform: "node",
    format: "cjs",
    plugins: [only(command)],
    write: false,
    logLevel: "error",
  });
  const [{ text }] = outputFiles;
  if (text.includes("import_meta.")) throw new Error(`agentbus ${command} uses import.meta, so it cannot be bundled`);
  // A script may run the command at any moment, and must never find half a file.
  const file = `entry/dist/${command}.cjs`;
  writeFileSync(`${file}.${process.pid}`, text);
  renameSync(`${file}.${process.pid}`, file);
}
