import { execFile } from "node:child_process";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { conda, type Recipe } from "../brokers/recipes.ts";

const run = promisify(execFile);

const RUNTIMES = conda("nodejs=22", "python=3.12", "pip");
// Only the 0.2 line knows the 2026-07-28 revision.
const CONFORMANCE = "@modelcontextprotocol/conformance@0.2.0-alpha.12";
const PYTHON_CLIENT = "mcp==2.4.1";

/** The MCP conformance suite, which needs Node 22, and the official Python client. Both land in `bin`. */
export const outsideClients: Recipe = {
  packages: [...RUNTIMES.packages, CONFORMANCE, PYTHON_CLIENT],
  needs: RUNTIMES.needs,
  async install(folder, scratch) {
    await RUNTIMES.install(folder, scratch);
    const bin = join(folder, "bin");
    const options = { cwd: scratch, env: { ...process.env, PATH: bin + delimiter + process.env.PATH } };
    await Promise.all([
      run(join(bin, "npm"), ["install", "--global", "--ignore-scripts", "--prefix", folder, CONFORMANCE], options),
      run(join(bin, "python"), ["-m", "pip", "install", "--quiet", PYTHON_CLIENT], options),
    ]);
  },
};
