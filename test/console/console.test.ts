import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { RawJson } from "@agentbus/protocol";
import { expect, it } from "vitest";
import { drain, eventually, range } from "../behaviour/steps.ts";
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

  it("keeps markup, terminal escapes and invisible characters as text, and leaves mail unread", async () => {
    const hub = await startTestHub();
    const emoji = "\u2764\ufe0f\u200d\u{1f525}";
    const text = `<img src=x><b>\u001b[31m\u202e\u200b\u{e0041}\u{e0100}${emoji}`;
    const shown = String.raw`<img src=x><b>\u001b[31m\u202e\u200b\u{e0041}\u{e0100}${emoji}`;
    const page = await signedIn(hub, "tail");
    await page.getByText(/^Listening/).waitFor();
    await hub.owner.as("alice").send({ to: "bob", payload: text });
    await hub.owner.as("bob").register({ summary: text });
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

  it("keeps topics and the fields of a profile as text", async () => {
    const hub = await startTestHub();
    const page = await signedIn(hub, "tail");
    const main = page.locator("main");
    await page.getByText(/^Listening/).waitFor();
    // U+3164 is a letter that draws nothing.
    await hub.owner.as("alice").send({ topic: "news.<b\u3164b", payload: 1 });
    await shows(main, "news.<b\\u3164b");
    await page.keyboard.type("gc");
    await shows(page.getByLabel("Threads"), "news.<b\\u3164b");
    const bob = hub.owner.as("bob");
    await bob.register({ provider: "<b>provider\u200b", capabilities: ["<b>skill\u200b"] });
    await bob.call("heartbeat", { status: "<b>status\u200b" });
    await page.keyboard.type("ga");
    for (const field of ["provider", "skill", "status"]) await shows(main, `<b>${field}\\u200b`);
    expect(await main.locator("b").count()).toBe(0);
  });

  it("denies a held task with a reason, and cancels a waiting one", async () => {
    const hub = await startTestHub();
    const alice = hub.owner.as("alice");
    const held = await alice.call("dispatch", {
      objective: "Restart it",
      topic: "swarm.fleet.local.any.deploy.pending",
    });
    const waiting = await alice.call("dispatch", { objective: "Count them" });
    const page = await signedIn(hub, "approvals");
    await page.getByLabel("Reason").fill("not today");
    await page.getByRole("button", { name: "Deny" }).click();
    await shows(page.locator("main"), "Nothing waits for you");
    expect((await alice.call("get_task", { task_id: held.task.task_id })).task.approval).toMatchObject({
      decision: "denied",
      by: "ops",
      reason: "not today",
    });
    await page.keyboard.type("gt");
    await page.getByRole("link", { name: "Count them" }).click();
    await page.getByRole("button", { name: "Cancel task" }).click();
    await shows(page.getByRole("dialog"), "Run again");
    expect((await alice.call("get_task", { task_id: waiting.task.task_id })).task.state).toBe("cancelled");
  });

  it("replies in a thread to whoever wrote last, and never to itself", async () => {
    const hub = await startTestHub();
    const { msg_group } = await hub.owner.as("alice").send({ to: "bob", payload: "anyone there?" });
    const page = await signedIn(hub, `conversations?thread=${msg_group}`);
    for (const text of ["first answer", "second answer"]) {
      await page.getByLabel("Message", { exact: true }).fill(text);
      await page.getByRole("button", { name: "Reply" }).click();
      await shows(page.getByLabel("Thread", { exact: true }).getByRole("list"), text);
    }
    expect(await drain(hub.owner.as("alice"))).toEqual(["first answer", "second answer"]);
  });

  it("pages forward and back through dead letters, showing each once", async () => {
    const hub = await startTestHub();
    const all = range(60).map((n) => `letter ${n}.`);
    for (const payload of all) await deadLetter(hub, payload);
    const page = await signedIn(hub, "dead-letters");
    const listed = async (expected: string) => {
      await shows(page.getByRole("table"), expected);
      return page.getByText(/^letter \d+\.$/).allTextContents();
    };
    const first = await listed("letter 0.");
    await page.getByRole("link", { name: "Next" }).click();
    expect([...first, ...(await listed("letter 59."))]).toEqual(all);
    await page.getByRole("link", { name: "Previous" }).click();
    expect(await listed("letter 0.")).toEqual(first);
  });

  it("asks before a handed token replaces its own, and leaves a pasted one valid on signing out", async () => {
    const hub = await startTestHub();
    const page = await signedIn(hub);
    const pasted = String(await page.evaluate('sessionStorage.getItem("agentbus.token")'));
    const form = join(hub.home, "form.html");
    const token = await hub.token("other", { roles: ["operator"] });
    writeFileSync(
      form,
      `<form method="post" action="${hub.url}/console/sign-in"><button name="token" value="${token}">Go</button></form>`,
    );
    async function answer(name: string) {
      await page.goto(pathToFileURL(form).href);
      await page.getByRole("button").click();
      await page.getByRole("button", { name }).click();
    }
    await answer("Stay signed in");
    await shows(page.locator(".who"), "ops");
    await answer("Switch");
    await shows(page.locator(".who"), "other");
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Token").fill(pasted);
    await page.getByRole("button", { name: "Sign in" }).click();
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Token").waitFor();
    expect(await hub.client({ token: pasted }).call("whoami", {})).toMatchObject({ sub: "ops" });
  });

  it("says why a token is refused, and names only the console's own way to get one", async () => {
    const hub = await startTestHub();
    const page = await newPage(hub);
    await page.goto(`${hub.url}/console/`);
    const refusals = { "not valid here": "not.a.token", "operator role": await hub.token("alice") };
    for (const [reason, token] of Object.entries(refusals)) {
      await page.getByLabel("Token").fill(token);
      await page.getByRole("button", { name: "Sign in" }).click();
      await shows(page.getByRole("alert"), reason);
      const text = await page.locator("main").textContent();
      expect(text).toContain("agentbus console --print");
      expect(text).not.toContain("token create");
    }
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

  it("is opened signed in by the command, with a token of its own that no address, cookie or log holds, and that signing out ends", async () => {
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
    const posted = page.waitForResponse(/console\/sign-in$/);
    await page.goto(args, { waitUntil: "commit" });
    await shows(page.getByLabel("Connection"), "Live");
    const token = String(await page.evaluate('sessionStorage.getItem("agentbus.token")'));
    expect(await hub.client({ token }).call("whoami", {})).toMatchObject({ sub: "console", roles: ["operator"] });
    expect(JSON.stringify([args, addresses, page.url(), hub.logs, result])).not.toContain(token);
    const headers = await (await posted).allHeaders();
    expect(headers["set-cookie"]).toBeUndefined();
    expect(headers["cache-control"]).toBe("no-store");
    expect(headers["content-security-policy"]).toContain("default-src 'none'");
    expect((await fetch(page.url())).headers.get("content-security-policy")).toContain("default-src 'none'");
    expect((await page.reload())?.request().method()).toBe("GET");
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Token").waitFor();
    expect(await page.getByRole("alert").count()).toBe(0);
    await expect(hub.client({ token }).call("whoami", {})).rejects.toMatchObject({ code: "unauthenticated" });
  });
});
