import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { RawJson } from "@agentbus/protocol";
import { expect, it } from "vitest";
import { drain, eventually } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { hubAndCommand } from "../cli/agentbus.ts";
import { link, startMeshHub } from "../federation/mesh.ts";
import { startTestHub, type TestHub } from "../support/test-hub.ts";
import { shows, withChromium } from "./browser.ts";

async function deadLetter({ owner }: TestHub, payload: unknown, reason = "cannot read it") {
  const { msg_group } = await owner.as("alice").send({ to: "bob", payload });
  await owner.as("bob").call("reject", { msg_group, reason });
  return msg_group;
}

describeWith("chromium", "the console", () => {
  const { newPage, signedIn } = withChromium();

  it("finds a dead letter, shows it as sent, and redrives it to its recipient", async () => {
    const hub = await startTestHub();
    await deadLetter(hub, "another");
    const id = await deadLetter(hub, new RawJson('{"invoice":9223372036854775807}'), "no such invoice");
    const page = await signedIn(hub, "dead-letters");
    await shows(page.getByRole("table"), "another");
    await page.getByLabel("Search dead letters").fill("INVOICE");
    await page.getByText("another").waitFor({ state: "detached" });
    await page.getByRole("button", { name: "no such invoice" }).click();
    await shows(page.getByRole("dialog"), "9223372036854775807");
    await page.getByRole("dialog").getByRole("button", { name: "Redrive" }).click();
    await page.getByRole("button", { name: "Redrive 1" }).click();
    await shows(page.locator("main"), "Redrove 1 dead letter.");
    expect(await drain(hub.owner.as("bob"))).toEqual([{ invoice: 9223372036854775807n }]);
    await page.goto(`${hub.url}/console/#/trace?id=${id}`);
    await shows(page.getByRole("row", { name: "bob" }), "Acknowledged");
    await page.keyboard.type("gu");
    await shows(page.getByRole("row", { name: "redrive" }), "ops");
  });

  it("discards only what its preview saw", async () => {
    const hub = await startTestHub();
    await deadLetter(hub, "seen");
    const page = await signedIn(hub, "dead-letters");
    await page.getByRole("button", { name: "Discard all" }).click();
    const confirm = page.getByRole("button", { name: "Discard 1" });
    await confirm.waitFor();
    await deadLetter(hub, "later");
    await hub.owner.call("read_dlq", {});
    await confirm.click();
    await shows(page.locator("main"), "Discarded 1 dead letter.");
    expect((await hub.owner.call("read_dlq", {})).dead_letters).toMatchObject([{ message: { payload: "later" } }]);
  });

  it("approves a held task, and shows that in its ticket's timeline", async () => {
    const hub = await startTestHub();
    const topic = "swarm.fleet.local.any.deploy.pending";
    await hub.owner.as("alice").call("dispatch", { objective: "Restart it", topic, ticket_id: "T-1" });
    const page = await signedIn(hub, "approvals");
    await page.getByRole("button", { name: "Approve" }).click();
    await shows(page.locator("main"), "Nothing waits for you");
    expect((await hub.owner.as("bob").call("claim", { topic })).task).toMatchObject({ approval: { by: "ops" } });
    await page.goto(`${hub.url}/console/#/tasks?ticket=T-1`);
    await shows(page.getByLabel("Timeline"), "by bob");
    expect(await page.getByLabel("Timeline").locator("strong").allTextContents()).toEqual([
      "Dispatched",
      "Approved",
      "Processing",
    ]);
  });

  it("shows a link go down, and its backlog", async () => {
    const [berlin, paris] = await Promise.all([
      startMeshHub("berlin", { realTime: true }),
      startMeshHub("paris", { realTime: true }),
    ]);
    link(berlin, paris);
    const graph = (await signedIn(berlin, "mesh")).getByLabel("The mesh");
    await shows(graph, "up");
    await paris.stop();
    await berlin.owner.send({ topic: "news", payload: 1, scope: "commons" });
    await shows(graph, "down · 1 waiting");
  });

  it("keeps markup and terminal escapes as text, and leaves mail unread", async () => {
    const hub = await startTestHub();
    const [text, shown] = ["<img src=x><b>\u001b[31m\u202e", "<img src=x><b>\\u001b[31m\\u202e"];
    const page = await signedIn(hub, "tail");
    await page.getByText(/^Listening/).waitFor();
    await hub.owner.as("bob").register({ summary: text });
    await hub.owner.as("alice").send({ to: "bob", payload: text });
    await deadLetter(hub, { text }, text);
    await hub.owner.as("alice").call("dispatch", { objective: text });
    for (const path of ["tail", "agents", "conversations", "tasks", "dead-letters"]) {
      await page.goto(`${hub.url}/console/#/${path}`);
      await page.locator(`.menu [href="#/${path}"][aria-current]`).waitFor();
      await shows(page.locator("main"), shown);
      expect(await page.locator("main img, main b").count()).toBe(0);
    }
    expect(await drain(hub.owner.as("bob"))).toEqual([text]);
  });

  it("sends JSON exactly as it was typed", async () => {
    const hub = await startTestHub();
    const page = await signedIn(hub, "conversations");
    await page.getByRole("button", { name: "New message" }).click();
    await page.getByLabel("Recipient").fill("bob");
    await page.getByLabel("Message", { exact: true }).fill("[18446744073709551615]");
    await page.getByLabel("JSON").check();
    await page.getByRole("button", { name: "Send" }).click();
    await shows(page.getByLabel("Thread", { exact: true }), "18446744073709551615");
    expect(await drain(hub.owner.as("bob"))).toEqual([[18446744073709551615n]]);
  });

  it("shows figures as unknown while the hub is away, and signs out when its token is revoked", async () => {
    const hub = await startTestHub();
    const page = await signedIn(hub);
    const unread = page.locator(".tile", { hasText: "Unread" }).locator("strong");
    await shows(unread, "0");
    await hub.restart(() => shows(unread, "?"));
    await shows(unread, "0");
    await hub.owner.call("revoke_token", { name: "ops" });
    await shows(page.getByRole("alert"), "revoked");
  });

  it("is opened signed in by the command, with a token of its own that no address or log holds", async () => {
    const { hub, agentbus } = await hubAndCommand();
    const opener = join(hub.home, "opener");
    writeFileSync(opener, '#!/bin/sh\necho "$@" > "$0.part" && mv "$0.part" "$0.args"\n', { mode: 0o700 });
    const result = await agentbus("console", { env: { BROWSER: opener } });
    expect(result.code).toBe(0);
    const args = await eventually(() => readFileSync(`${opener}.args`, "utf8").trim());
    expect(statSync(fileURLToPath(args)).mode & 0o077).toBe(0);
    const page = await newPage(hub);
    const addresses: string[] = [];
    page.on("request", (request) => addresses.push(request.url()));
    await page.goto(args, { waitUntil: "commit" });
    await shows(page.getByLabel("Connection"), "Live");
    const token = String(await page.evaluate('sessionStorage.getItem("agentbus.token")'));
    expect(await hub.client({ token }).call("whoami", {})).toMatchObject({ sub: "console", roles: ["operator"] });
    expect(JSON.stringify([args, addresses, page.url(), hub.logs, result])).not.toContain(token);
    expect(await page.context().cookies()).toEqual([]);
    expect((await fetch(page.url())).headers.get("content-security-policy")).toContain("default-src 'none'");
  });
});
