import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { commandOn } from "../cli/agentbus.ts";
import { tempFolder } from "../support/temp-folder.ts";

const pod = parse(readFileSync(new URL("../../deploy/kubernetes/deployment.yaml", import.meta.url), "utf8")).spec
  .template.spec;
const mountOf = (volume: string): string =>
  pod.containers[0].volumeMounts.find(({ name }: { name: string }) => name === volume).mountPath;

test("a pod's home has the secret's key for links, before a rotation and after one", async () => {
  const [own, secret, volume] = [tempFolder(), tempFolder(), tempFolder()];
  const here = (text: string) => text.replaceAll(mountOf("keys"), secret).replaceAll(mountOf("home"), volume);
  const home = here(pod.containers[0].env.find(({ name }: { name: string }) => name === "AGENT_BUS_HOME").value);
  async function putInSecret(command: string) {
    const { stdout } = await commandOn(own).agentbus(command);
    cpSync(own, secret, { recursive: true });
    return stdout;
  }
  const keyInPod = async () => (await commandOn(home).agentbus("hub key")).stdout;

  const first = await putInSecret("hub key");
  const [program, ...args] = (pod.initContainers[0].command as string[]).map(here);
  execFileSync(program as string, args);
  expect(statSync(home).mode & 0o077).toBe(0);
  expect(await keyInPod()).toBe(first);

  const rotated = await putInSecret("hub key --rotate");
  expect(rotated).not.toBe(first);
  expect(await keyInPod()).toBe(rotated);
});
