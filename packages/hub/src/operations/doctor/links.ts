import { fingerprint, type Peer, readHubCard } from "@agentbus/federation";
import { type Clock, errorMessage, type Finding, SECOND } from "@agentbus/protocol";
import type { LinkStatus } from "@agentbus/protocol/actions";
import { failure, fine, warning } from "./findings.ts";

const PROBE_TIMEOUT_MS = 5 * SECOND;
/** Hubs refuse each other's tokens from about eight minutes apart. */
const SKEW_MS = { warn: 30 * SECOND, fail: 480 * SECOND };

/** What the peer's public card shows: whether it answers, who it is, its key and its time. */
async function probe(check: string, peer: Peer & { url: string }, isUp: boolean, clock: Clock): Promise<Finding[]> {
  const card = await readHubCard({ ...peer, timeout: PROBE_TIMEOUT_MS }).catch(errorMessage);
  if (typeof card === "string") {
    // A proxy may hide the card of a hub whose link works.
    if (isUp)
      return [warning(check, `its key and clock cannot be checked: ${card}`, "let its agent card through any proxy")];
    return [failure(check, card, "start that hub, or correct the peer's url and any firewall between the two")];
  }
  if (card.hub_id !== peer.id) {
    return [failure(check, `${peer.url} is the hub ${card.hub_id}, not ${peer.id}`, "correct the peer's id or url")];
  }
  const findings: Finding[] = [];
  if (!peer.key.includes(card.key)) {
    const pin =
      peer.source === "config" ? "put it in the peer's entry in the YAML file" : `run: agentbus hub add ${peer.url}`;
    const message = `its key, with the fingerprint ${fingerprint(card.key)}, is not the one pinned here`;
    findings.push(
      (isUp ? warning : failure)(check, message, `if \`agentbus hub key\` there shows that fingerprint, ${pin}`),
    );
  }
  const skew = (card.time ?? clock.now()) - clock.now();
  if (Math.abs(skew) >= SKEW_MS.warn) {
    const message = `its clock is ${Math.round(Math.abs(skew) / SECOND)} s ${skew > 0 ? "ahead of" : "behind"} this hub's`;
    findings.push((Math.abs(skew) < SKEW_MS.fail ? warning : failure)(check, message, "run NTP on both machines"));
  }
  return findings;
}

/** What can be known of a peer without its link. */
export async function checkPeer(peer: Peer, clock: Clock): Promise<Finding[]> {
  const { id, url } = peer;
  if (url === undefined) return [];
  const check = `peer ${id}`;
  const findings = await probe(check, { ...peer, url }, false, clock);
  return findings.length > 0 ? findings : [fine(check, "it answers, with the pinned key")];
}

export async function checkLink(peer: Peer, status: LinkStatus, clock: Clock): Promise<Finding[]> {
  const { id, url } = peer;
  const { state, backlog, last_error } = status;
  const check = `peer ${id}`;
  const findings = url === undefined ? [] : await probe(check, { ...peer, url }, state === "up", clock);
  if (findings.some(({ level }) => level === "fail")) return findings;
  if (state === "up") return findings.length > 0 ? findings : [fine(check, `the link is up, with ${backlog} waiting`)];
  const message = `the link is ${state}, with ${backlog} waiting${last_error ? `: ${last_error.message}` : ""}`;
  const fix = {
    connecting: url
      ? "run this again in a few seconds"
      : "that hub has yet to dial in: start it, and add this hub there",
    paused: "the peer asked for a retry: run agentbus doctor there",
    down: "add this hub at the peer with `agentbus hub add URL`, or run agentbus doctor there",
  }[state];
  return [...findings, (state === "down" ? failure : warning)(check, message, fix)];
}
