import { generateKeyPairSync, randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { loadConfig } from "@agentbus/hub";
import { Agent, fetch } from "undici";
import { expect, onTestFinished, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { eventually } from "../../behaviour/steps.ts";
import { describeWith } from "../../brokers/describe-with.ts";
import { makeCertificates, programPath, ServerProcess } from "../../brokers/index.ts";
import { freePort } from "../../support/free-port.ts";
import { tempFolder } from "../../support/temp-folder.ts";
import { ROOT, run } from "./run.ts";

const MANIFESTS = join(ROOT, "deploy/kubernetes");

async function startServer(program: string, flags: Record<string, string | number>, ready: RegExp) {
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const server = await ServerProcess.start({ program: programPath("kubernetes", `bin/${program}`), args }, ready);
  onTestFinished(() => server.kill());
}

/** A real API server with no nodes: it validates and admits, and runs nothing. Gives a function that creates objects. */
async function startApiServer() {
  const [folder, tls, token] = [tempFolder(), await makeCertificates(), randomUUID()];
  const [etcd, peers, port] = [
    `http://127.0.0.1:${await freePort()}`,
    `http://127.0.0.1:${await freePort()}`,
    await freePort(),
  ];
  const [keyFile, tokenFile] = [join(folder, "accounts.key"), join(folder, "tokens.csv")];
  writeFileSync(
    keyFile,
    generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs1", format: "pem" }),
  );
  writeFileSync(tokenFile, `${token},test,test,system:masters\n`);
  const etcdFlags = {
    "data-dir": join(folder, "etcd"),
    "listen-client-urls": etcd,
    "advertise-client-urls": etcd,
    "listen-peer-urls": peers,
    "initial-advertise-peer-urls": peers,
    "initial-cluster": `default=${peers}`,
  };
  await startServer("etcd", etcdFlags, /ready to serve client requests/);
  const apiFlags = {
    "etcd-servers": etcd,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": port,
    "tls-cert-file": tls.certFile,
    "tls-private-key-file": tls.keyFile,
    "token-auth-file": tokenFile,
    "service-account-issuer": "agentbus-test",
    "service-account-key-file": keyFile,
    "service-account-signing-key-file": keyFile,
  };
  await startServer("kube-apiserver", apiFlags, /Serving securely/);
  const dispatcher = new Agent({ connect: { ca: tls.ca } });
  onTestFinished(() => dispatcher.destroy());
  const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  await eventually(async () =>
    expect((await fetch(`https://127.0.0.1:${port}/readyz`, { headers, dispatcher })).status).toBe(200),
  );
  return async (path: string, object: object) => {
    const url = `https://127.0.0.1:${port}${path}?fieldValidation=Strict`;
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(object), dispatcher });
    const { message } = (await response.json()) as { message?: string };
    return message ?? response.headers.get("warning") ?? response.status;
  };
}

describeWith(["kustomize", "kubernetes"], "the Kubernetes manifests", () => {
  test("an API server takes them without a warning, under the restricted pod security standard", async () => {
    const { stdout } = await run(MANIFESTS, [programPath("kustomize", "bin/kustomize"), "build"]);
    const objects = parseAllDocuments(stdout).map((document) => document.toJS());
    const create = await startApiServer();
    const labels = { "pod-security.kubernetes.io/warn": "restricted" };
    expect(await create("/api/v1/namespaces", { metadata: { name: "bus", labels } })).toBe(201);
    const pathOf = ({ apiVersion, kind }: Record<string, string>) =>
      `/${apiVersion === "v1" ? "api" : "apis"}/${apiVersion}/namespaces/bus/${kind?.toLowerCase()}s`;
    const outcomes: Record<string, unknown> = {};
    for (const object of objects) outcomes[object.kind] = await create(pathOf(object), object);
    expect(outcomes).toEqual({ ConfigMap: 201, Service: 201, Deployment: 201, PodDisruptionBudget: 201 });

    const lax = objects.find(({ kind }) => kind === "Deployment");
    lax.metadata.name = "lax";
    lax.spec.template.spec.securityContext = {};
    expect(await create(pathOf(lax), lax)).toContain("would violate PodSecurity");
  });

  test("the hub takes their settings", () => {
    const env = { AGENT_BUS_HOME: tempFolder(), AGENT_BUS_CONFIG: join(MANIFESTS, "config.yaml") };
    expect(loadConfig({ env })).toMatchObject({ hub_id: "site", replicas: { port: 7601 } });
  });
});
