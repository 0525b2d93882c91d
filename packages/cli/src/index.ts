import { COMMANDS } from "./command-table.ts";
import { group } from "./frame/group.ts";

const agentbus = group(COMMANDS, [
  "agentbus serve",
  'agentbus send --as alice bob "The build is green"',
  "agentbus receive --as bob --wait 30s",
]);

const args = process.argv.slice(2);
agentbus(args, { name: "agentbus", summary: "A hub through which AI agents exchange durable messages" }).catch(
  async (error) => (await import("./frame/failure.ts")).fail(error, args.includes("--json")),
);
