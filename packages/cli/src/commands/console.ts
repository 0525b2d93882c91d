import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { findEndpoint } from "@agentbus/client";
import { errorMessage, PATHS, SECOND } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CONNECTION_FLAGS, clientFor, connectOptions } from "../frame/connection.ts";
import { CommandError } from "../frame/exit.ts";
import { note, print } from "../frame/output.ts";

const DEFAULT_TTL = "8h";
/** Long enough for a browser to start. */
const FILE_LASTS_MS = 30 * SECOND;

const OPENERS: Partial<Record<NodeJS.Platform, string>> = { darwin: "open", win32: "explorer" };

const attribute = (text: string): string => text.replace(/[&"<]/g, (found) => `&#${found.charCodeAt(0)};`);

/**
 * A page that posts the token to the hub, in a file that only this user can read. A token in the address would show in
 * the browser's command line and stay in its history.
 */
function signInFile(hubUrl: string, token: string): string {
  const folder = mkdtempSync(join(tmpdir(), "agentbus-console-"));
  const file = join(folder, "sign-in.html");
  const form = `<form method="post" action="${attribute(hubUrl + PATHS.consoleSignIn)}"><input type="hidden" name="token" value="${attribute(token)}"></form>`;
  const page = `<!doctype html><meta charset="utf-8"><title>AgentBus</title>${form}<script>document.forms[0].submit()</script>`;
  writeFileSync(file, page, { mode: 0o600 });
  const removeLater = `setTimeout(() => fs.rmSync(process.argv[1], { recursive: true, force: true }), ${FILE_LASTS_MS})`;
  spawn(process.execPath, ["-e", removeLater, folder], { detached: true, stdio: "ignore", env: {} }).unref();
  return file;
}

async function openInBrowser(file: string): Promise<void> {
  const { AGENT_BUS_TOKEN: _, ...env } = process.env;
  const program = env.BROWSER || (OPENERS[process.platform] ?? "xdg-open");
  const browser = spawn(program, [pathToFileURL(file).href], { detached: true, stdio: "ignore", env });
  await once(browser, "spawn").catch((error) => {
    throw new CommandError(
      `cannot open a browser (${errorMessage(error)}): set BROWSER to its program, or use agentbus console --print`,
      "failed",
    );
  });
  browser.unref();
}

export const run = command({
  about: "Makes a short-lived operator token, and opens the browser signed in with it. BROWSER names another browser.",
  flags: {
    print: { help: "Open nothing: print the token, to paste into the console from any machine" },
    ttl: { value: "TIME", help: `How long the sign-in lasts (default: ${DEFAULT_TTL})` },
    ...CONNECTION_FLAGS,
    as: { value: "NAME", help: "The name to act under (default: the token's, or console for the owner)" },
  },
  examples: ["agentbus console", "agentbus console --tenant research --ttl 1h", "agentbus console --print"],
  async run({ as, ...given }) {
    const flags = { ...given, as: undefined };
    const bus = clientFor(flags);
    const { sub } = await bus.call("whoami", {});
    const name = as ?? (sub === "owner" ? "console" : sub);
    const { token } = await bus.call("create_token", { name, roles: ["operator"], ttl: flags.ttl ?? DEFAULT_TTL });
    const hubUrl = (await findEndpoint(connectOptions(flags))).url.replace(/\/+$/, "");
    const address = `${hubUrl}${PATHS.console}/`;
    if (flags.print) {
      note(`Open ${address} and paste this token:`);
      return print(token);
    }
    await openInBrowser(signInFile(hubUrl, token));
    note(`Opening ${address} as ${name}. If no page appears, use agentbus console --print.`);
  },
});
