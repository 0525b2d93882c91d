import { inspectHosts } from "@agentbus/hosts";
import { examineHub } from "@agentbus/hub";
import type { Finding } from "@agentbus/protocol";
import { command } from "../frame/command.ts";
import { CONNECTION_FLAGS, connectOptions, urlOf } from "../frame/connection.ts";
import { EXIT } from "../frame/exit.ts";
import { CONFIG_FLAGS, JSON_FLAG } from "../frame/flags.ts";
import { configFor } from "../frame/hub-config.ts";
import { show } from "../frame/output.ts";
import { aligned, counted } from "../frame/table.ts";

const LABELS = { ok: "ok", warn: "WARN", fail: "FAIL" };

function report(findings: readonly Finding[]): string {
  const rows = findings.flatMap(({ level, check, message, fix }) => {
    return [[LABELS[level], check, message], ...(fix ? [[" ", " ", `fix: ${fix}`]] : [])];
  });
  const count = (wanted: string): number => findings.filter(({ level }) => level === wanted).length;
  return `${aligned(rows)}\n\n${counted(count("fail"), "failure")}, ${counted(count("warn"), "warning")}.`;
}

const { url, token, tenant } = CONNECTION_FLAGS;

export const run = command({
  about:
    "If the home's hub is not running, it tries a start without the listener, to find what would stop one.\n" +
    "With a URL, the home's own files are left out. Exits with 1 if a check fails; a warning does not count.",
  flags: { ...JSON_FLAG, ...CONFIG_FLAGS, url, token, tenant },
  examples: ["agentbus doctor", "agentbus doctor --url https://hub.example.org:7600 --token TOKEN --json"],
  async run(flags) {
    const { home, config } = flags;
    const findings = [
      ...(await examineHub(connectOptions(flags), urlOf(flags) ? undefined : () => configFor({ home, config }))),
      ...inspectHosts({ project: process.cwd(), env: process.env }),
    ];
    const ok = findings.every(({ level }) => level !== "fail");
    await show(flags, { ok, findings }, () => report(findings));
    if (!ok) process.exitCode = EXIT.failed;
  },
});
