import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect } from "vitest";
import { bridgeHome } from "./bridge-home.ts";
import { cleanEnvironment } from "./hub-process.ts";
import { OWN_COMMAND, overHttp, overStdio } from "./mcp-clients.ts";

const run = promisify(execFile);

const said = ({ messages }: { messages: { sender: string; payload: unknown }[] }) =>
  messages.map(({ sender, payload }) => `${sender}: ${payload}`);

/**
 * What the product is for: an MCP client on stdio, another on HTTP and curl talk through a hub, the hub is killed, and
 * nothing is lost. Call it inside a test. `command` is the words that run `agentbus`, such as an installed copy's path.
 */
export async function mainJob(command = OWN_COMMAND) {
  const { home, url, killHub } = await bridgeHome();
  const [program = "", ...words] = command;
  const options = { cwd: home, env: cleanEnvironment({ AGENT_BUS_HOME: home }) };
  const tokenFor = async (name: string) =>
    (await run(program, [...words, "token", "create", name], options)).stdout.trim();

  // No set-up: the bridge starts the hub.
  const alice = await overStdio("current", { home, command, cwd: home, args: ["--as", "alice"] });
  expect(await alice.call("bus_join", { capabilities: ["review"] })).toMatchObject({ agent_id: "alice" });
  const [bobToken, carolToken] = await Promise.all([tokenFor("bob"), tokenFor("carol")]);
  const bob = await overHttp("old", url, bobToken);
  async function curl(action: object) {
    const args = ["-sS", "--noproxy", "*", "-H", `Authorization: Bearer ${carolToken}`, "-d", JSON.stringify(action)];
    return JSON.parse((await run("curl", [...args, `${url}/graph/bus`])).stdout);
  }

  expect((await bob.call("bus_peers", { capability: "review" })).roster).toMatchObject([{ agent_id: "alice" }]);
  await bob.act("subscribe", { topic: "builds.>" });
  await bob.call("bus_send", { to: "alice", payload: "please review" });
  const request = await alice.call("bus_check");
  expect(said(request)).toEqual(["bob: please review"]);
  await alice.call("bus_send", { to: "bob", reply_to: request.messages[0].msg_group, payload: "looks good" });
  const { cursor } = await bob.call("bus_check");
  await alice.call("bus_send", { to: "carol", payload: "please deploy" });
  await curl({ action: "send", topic: "builds.done", payload: "build 7" });
  await curl({ action: "send", to: "alice", payload: "deploying" });
  await bob.call("bus_send", { to: "carol", payload: "thanks" });

  await killHub();

  // The bridge starts it again. What was unread is there, what was acknowledged is not, and an old cursor works.
  expect(said(await alice.call("bus_check"))).toEqual(["carol: deploying"]);
  expect(said(await bob.call("bus_check"))).toEqual(["alice: looks good", "carol: build 7"]);
  expect(said(await bob.call("bus_check", { since: cursor }))).toEqual(["carol: build 7"]);
  expect(said(await curl({ action: "receive" }))).toEqual(["alice: please deploy", "bob: thanks"]);
}
