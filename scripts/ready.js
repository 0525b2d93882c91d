// Lets `npm start` and `npm test` work on a fresh clone: installs if needed, then builds what changed.
import { spawnSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const installed = modified("node_modules/.package-lock.json") >= modified("package-lock.json");

// `npm ci` builds too, through the prepare script.
const command = installed ? ["run", "--silent", "build"] : ["ci", "--include=dev"];
const { status } = spawnSync(process.execPath, [process.env.npm_execpath, ...command], { stdio: "inherit" });
process.exit(status ?? 1);
