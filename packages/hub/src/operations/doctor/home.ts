import { X509Certificate } from "node:crypto";
import { existsSync, lstatSync, statSync } from "node:fs";
import { join } from "node:path";
import { createSecureContext } from "node:tls";
import type { Rule } from "@agentbus/core";
import { DAY, type Finding, systemClock } from "@agentbus/protocol";
import { readTlsFiles } from "@agentbus/storage";
import type { Config } from "../../config/load.ts";
import { readPolicy } from "../../config/policy-file.ts";
import { cleartextRisk } from "../../config/risks.ts";
import { LinkKeys } from "../../federation/link-keys.ts";
import { KEY_FILE, loadKey, SECRET_FILES } from "../../home.ts";
import { attempt, failure, fine, warning } from "./findings.ts";

const RENEW_WITHIN_MS = 14 * DAY;

function checkSettings(config: Config): Finding[] {
  const findings = config.warnings.map((message) => warning("config", message, "rename or unset the variable"));
  const risk = cleartextRisk(config);
  if (risk) findings.push(warning("config", risk.message, risk.fix));
  return findings.length > 0
    ? findings
    : [fine("config", existsSync(config.file) ? config.file : "no file: the defaults")];
}

const matchesAll = ({ action, effect: _effect, rate: _rate, ...conditions }: Rule): boolean =>
  action.endsWith("*") && Object.values(conditions).every((value) => value === undefined);

function checkPolicy(file: string | undefined): Finding {
  if (file === undefined) return fine("policy", "the shipped policy");
  const rules = readPolicy(file);
  const last = rules.findIndex(matchesAll);
  const reachable = last < 0 ? rules : rules.slice(0, last + 1);
  if (reachable.length < rules.length) {
    const message = `rule ${last + 1} of ${file} matches everything, so those after it never apply`;
    return warning("policy", message, "move it to the end: the first matching rule decides");
  }
  if (rules.every(({ effect }) => effect === "deny")) {
    return failure("policy", `no rule of ${file} allows anything`, 'end it with: - { action: "*", effect: allow }');
  }
  return fine("policy", file);
}

function checkKeys({ home, tls }: Config): Finding[] {
  if (!existsSync(join(home, KEY_FILE))) return [fine("keys", "none yet: the first start makes them")];
  // Each throws if its file is damaged.
  loadKey(home);
  new LinkKeys(home, systemClock);
  const secrets = SECRET_FILES.map((name) => join(home, name)).filter((path) => existsSync(path));
  const isLink = (path: string): boolean => lstatSync(path).isSymbolicLink();
  // Windows has no such modes.
  const isOpen = (path: string, bits: number): boolean =>
    process.platform !== "win32" && existsSync(path) && (statSync(path).mode & bits) !== 0;
  const exposed = (path: string): Finding =>
    failure("keys", `${path} is open to other users of this machine`, `chmod ${path === home ? 700 : 600} ${path}`);
  const sheltered = (path: string): Finding =>
    warning("keys", `only the home's mode keeps other users from ${path}`, `chmod 600 ${path}, unless it is mounted`);
  const inHome = [home, ...secrets.filter((path) => !isLink(path))].filter((path) => isOpen(path, 0o077));
  // A key that is kept elsewhere, such as a mounted secret, is often shared with a group on purpose.
  const elsewhere = [...secrets.filter(isLink), ...(tls ? [tls.key] : [])].filter((path) => isOpen(path, 0o007));
  const findings = [...inHome.map(inHome.includes(home) ? exposed : sheltered), ...elsewhere.map(exposed)];
  return findings.length > 0 ? findings : [fine("keys", "private to their owner")];
}

function checkCertificate({ tls }: Config): Finding[] {
  if (!tls) return [];
  const files = readTlsFiles(tls);
  createSecureContext(files);
  const { validTo } = new X509Certificate(files.cert ?? "");
  const left = Date.parse(validTo) - Date.now();
  const message = `${tls.cert} ${left < 0 ? "expired" : "expires"} on ${validTo}`;
  if (left >= RENEW_WITHIN_MS) return [fine("tls", message)];
  return [(left < 0 ? failure : warning)("tls", message, "renew it, and restart the hub")];
}

/** What the home's files show, whether or not its hub runs. It changes nothing. */
export async function checkFiles(config: Config): Promise<Finding[]> {
  return [
    ...checkSettings(config),
    ...(await attempt("policy", "mend the file: a hub does not start with it", () => [checkPolicy(config.policy)])),
    ...(await attempt("keys", "put the file back from a backup", () => checkKeys(config))),
    ...(await attempt("tls", "set tls.cert and tls.key to a PEM certificate and its key", () =>
      checkCertificate(config),
    )),
  ];
}
