import { resolve } from "node:path";
import { restoreHome } from "@agentbus/hub";
import { command } from "../frame/command.ts";
import { homeOf } from "../frame/connection.ts";
import { HOME_FLAG, JSON_FLAG } from "../frame/flags.ts";
import { safeText, show } from "../frame/output.ts";

export const run = command({
  args: ["FILE"],
  about:
    "The home's hub must be stopped. Mail acknowledged since the backup comes again, and so do tokens revoked since.",
  flags: {
    replace: { help: "If the home holds a hub, move its files into a folder beside them" },
    ...JSON_FLAG,
    ...HOME_FLAG,
  },
  examples: ["agentbus restore berlin.backup --home /srv/agentbus", "agentbus restore berlin.backup --replace"],
  async run(flags, [file = ""]) {
    const home = homeOf(flags);
    const restored = await restoreHome(resolve(file), home, flags);
    await show(flags, { ok: true, ...restored }, () => {
      const lines = [
        `Restored the hub ${restored.hub} into ${home}: ${restored.files.join(", ")}.`,
        ...(restored.replaced ? [`The files that were there are in ${restored.replaced}.`] : []),
        "Start it with agentbus serve, and revoke again any token that was revoked since the backup.",
      ];
      return lines.map(safeText).join("\n");
    });
  },
});
