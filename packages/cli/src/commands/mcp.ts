import { once } from "node:events";
import { DEFAULT_RESULT_BYTES, LEAST_RESULT_BYTES } from "@agentbus/client/tools";
import { Bridge, DEFAULT_MAX_CHAIN, HOST_NAMES, type HostName, hostNamed } from "@agentbus/hosts";
import { serveOverStdio } from "@agentbus/mcp";
import { agentName } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CONNECTION_FLAGS, homeOf, urlOf } from "../frame/connection.ts";
import { type FlagType, HOME_FLAG, wholeNumber } from "../frame/flags.ts";
import { ownCommand } from "../frame/own-command.ts";
import { stopSignal } from "../frame/signals.ts";

const hostName: FlagType<HostName> = {
  expected: `one of ${HOST_NAMES.join(", ")}`,
  parse: hostNamed,
};

const resultBytes: FlagType<number> = {
  expected: `a whole number of at least ${LEAST_RESULT_BYTES}`,
  parse: (text) => (Number(text) >= LEAST_RESULT_BYTES ? wholeNumber.parse(text) : undefined),
};

export const run = command({
  about:
    "An MCP host runs this; `agentbus connect` sets that up. It finds the hub on the home or starts one,\n" +
    "acts with an agent's token for its own name, and exits with its host.",
  flags: {
    as: { value: "NAME", help: "The agent's name (default: AGENT_BUS_AGENT, else a new one for each conversation)" },
    url: CONNECTION_FLAGS.url,
    ...HOME_FLAG,
    host: { value: "HOST", type: hostName, help: `Answer the hooks of ${HOST_NAMES.join(", ")}` },
    "max-result-bytes": {
      value: "N",
      type: resultBytes,
      help: `The longest tool result (default: ${DEFAULT_RESULT_BYTES})`,
    },
    "max-chain": {
      value: "N",
      type: wholeNumber,
      help: `Stop waking after this many messages in a row with no person speaking (default: ${DEFAULT_MAX_CHAIN})`,
    },
  },
  examples: ["agentbus mcp", "agentbus mcp --as reviewer --url https://hub.example.org:7600"],
  async run(flags) {
    const { env } = process;
    const agent = flags.as ?? (env.AGENT_BUS_AGENT?.trim() || undefined);
    const bridge = new Bridge({
      home: homeOf(flags),
      url: urlOf(flags),
      serve: [...ownCommand(), "serve"],
      env,
      host: flags.host,
      agent: agent && agentName(agent),
      project: process.cwd(),
      maxResultBytes: flags["max-result-bytes"] ?? DEFAULT_RESULT_BYTES,
      maxChain: flags["max-chain"] ?? DEFAULT_MAX_CHAIN,
    });
    const stopped = Promise.race([once(stopSignal(), "abort"), once(process, "SIGHUP")]);
    await bridge.start();
    await Promise.race([serveOverStdio(bridge), bridge.untilOrphaned(), stopped]);
    await bridge.close();
    process.exit(0);
  },
});
