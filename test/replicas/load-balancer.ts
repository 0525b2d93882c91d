import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { programPath, ServerProcess, temporaryFolder } from "../brokers/index.ts";

const SHIPPED = new URL("../../deploy/compose/nginx.conf", import.meta.url);

/** Real nginx with the shipped configuration, in which only the addresses are changed. */
export async function startLoadBalancer(port: number, replicaUrls: string[]) {
  const folder = await temporaryFolder("nginx");
  const servers = (options: string) => replicaUrls.map((url) => `server ${new URL(url).host} ${options}`).join("\n");
  const site = (await readFile(SHIPPED, "utf8"))
    .replace(/^resolver .*/m, "")
    .replace(/server hub-1:7600 resolve (.*)\n.*hub-2.*/, (_, options) => servers(options))
    .replace("listen 7600", `listen 127.0.0.1:${port}`);
  const paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${folder.path};`);
  const file = join(folder.path, "nginx.conf");
  await writeFile(
    file,
    `daemon off; pid ${folder.path}/pid; error_log stderr notice; ${process.getuid?.() === 0 ? "user root;" : ""}
     events { worker_connections 4096; }
     http { access_log off; ${paths.join(" ")} ${site} }`,
  );
  const command = { program: programPath("nginx", "bin/nginx"), args: ["-e", "stderr", "-c", file] };
  const nginx = await ServerProcess.start(command, /start worker process/);
  return {
    url: `http://127.0.0.1:${port}`,
    async stop() {
      await nginx.kill();
      await folder.remove();
    },
  };
}
