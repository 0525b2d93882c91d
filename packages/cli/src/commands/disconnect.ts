import { HOST_NAMES, HOSTS, hostNamed, planSettings } from "@agentbus/hosts";
import { quote, suggestion } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CommandError } from "../frame/exit.ts";
import { applySettings, placeOf, SETTINGS_FLAGS } from "../frame/host-settings.ts";
import { print } from "../frame/output.ts";

export const run = command({
  args: ["HOST"],
  about: `HOST is ${HOST_NAMES.join(", ")}. The hub and its mail stay.`,
  flags: SETTINGS_FLAGS,
  examples: ["agentbus disconnect claude", "agentbus disconnect codex --user"],
  async run(flags, [word = ""]) {
    const host = hostNamed(word);
    if (!host) throw new CommandError(`unknown host ${quote(word)}: ${suggestion(word, HOST_NAMES)}`, "usage");
    if (await applySettings(planSettings(host, placeOf(flags)), flags)) return;
    const where = flags.user ? "in your own settings" : "in this folder's settings; --user changes your own";
    await print(`${HOSTS[host].title} is not connected ${where}.`);
  },
});
