import { once } from "node:events";
import { createLogger, type Hub, resolveBackend, startHub } from "@agentbus/hub";
import { PATHS, systemClock } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CONFIG_FLAGS } from "../frame/flags.ts";
import { limitGarbage } from "../frame/heap.ts";
import { configFor } from "../frame/hub-config.ts";
import { print } from "../frame/output.ts";
import { homeArgs, shellLine, typedCommand } from "../frame/own-command.ts";
import { stopSignal } from "../frame/signals.ts";

function welcome({ url, engine: { config } }: Hub): string {
  const agentbus = (...words: string[]): string => shellLine([...typedCommand(), ...words, ...homeArgs(config.home)]);
  // A certificate seldom names the address that the hub listens on.
  const curlUrl = (config.tls && config.public_url) || url;
  const call = '{"action":"send","to":"bob","payload":"hi"}';
  return `AgentBus is listening at ${url} (${resolveBackend(config)} backend, home ${config.home})

Connect Claude Code (or codex, or gemini), in a project's folder
  ${agentbus("connect", "claude", "--trust")}

Give any other MCP host this command as a stdio server
  ${agentbus("mcp")}

Watch it in a browser
  ${agentbus("console")}

Or send with curl, and read the message
  TOKEN=$(${agentbus("token", "create", "alice")})
  curl -H "Authorization: Bearer $TOKEN" -d '${call}' ${shellLine([curlUrl + PATHS.bus])}
  ${agentbus("receive", "--as", "bob")}
`;
}

export const run = command({
  about:
    "SIGTERM or Ctrl-C answers the calls that wait, commits and exits; a second one exits at once.\n" +
    "SIGHUP reloads the policy and the peers. Logs are JSON lines on standard error.",
  flags: {
    host: { value: "ADDRESS", help: "Where to listen (default: 127.0.0.1)" },
    port: { value: "PORT", help: "The port, or 0 for any free one (default: 7600)" },
    "log-backend": { value: "BACKEND", help: "embedded, memory, rabbitmq, kafka, nats or redis (default: automatic)" },
    policy: { value: "FILE", help: "The YAML policy (default: the shipped one)" },
    "hub-id": { value: "ID", help: "This hub's name among linked hubs" },
    "public-url": { value: "URL", help: "Where others reach this hub" },
    "log-level": { value: "LEVEL", help: "debug, info, warn, error or silent (default: info)" },
    ...CONFIG_FLAGS,
  },
  examples: ["agentbus serve", "agentbus serve --port 7700 --home ./hub --log-backend memory"],
  async run(flags) {
    limitGarbage();
    const config = configFor(flags);
    const stop = stopSignal();
    let hub: Hub | undefined;
    process.on("SIGHUP", () => hub?.engine.reloads.reloadAll());
    hub = await startHub({ config, clock: systemClock, logger: createLogger(config.log_level) });
    // A hub outlives whatever read its output.
    print(welcome(hub)).catch(() => {});
    if (!stop.aborted) await once(stop, "abort");
    await hub.stop();
    process.exit(0);
  },
});
