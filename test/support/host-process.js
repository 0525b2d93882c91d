// The process of a scripted agent host. A bridge and its hooks find each other by their common ancestor, so each host
// needs one of its own. It runs the MCP server on its own standard streams, and each hook that it is sent through a shell.
import { spawn } from "node:child_process";

const { command, args, env } = JSON.parse(process.argv[2]);
const server = spawn(command, args, { env, stdio: "inherit" });
process.send({ server: server.pid });
process.on("disconnect", () => process.exit());

process.on("message", ({ id, line, input }) => {
  const hook = spawn("/bin/sh", ["-c", line]);
  const output = { stdout: "", stderr: "" };
  for (const name of Object.keys(output)) {
    hook[name].on("data", (text) => {
      output[name] += text;
    });
  }
  hook.on("close", (code) => process.send({ id, code, ...output }));
  hook.stdin.on("error", () => {}).end(JSON.stringify(input));
});
