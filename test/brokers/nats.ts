import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Broker, type BrokerOptions, configText, launch, loopbackUrl, type Settings } from "./broker.ts";
import { programPath } from "./programs.ts";

/** JetStream is on, and keeps its files in the broker's folder even when `config` replaces the `jetstream` block. */
export function startNats(options: BrokerOptions = {}): Promise<Broker> {
  const { tls, credentials } = options;
  return launch("nats", options, async ({ folder, port, publicPort }) => {
    const settings: Settings = {
      listen: `"127.0.0.1:${port}"`,
      jetstream: "enabled",
      ...(tls && { tls: JSON.stringify({ cert_file: tls.certFile, key_file: tls.keyFile }) }),
      ...(credentials && { authorization: JSON.stringify(credentials) }),
    };
    const file = join(folder, "nats.conf");
    await writeFile(file, configText(settings, options.config, ": "));
    return {
      url: loopbackUrl(tls ? "tls" : "nats", publicPort, credentials),
      command: { program: programPath("nats", "bin/nats-server"), args: ["--config", file, "--store_dir", folder] },
      ready: /Server is ready/,
    };
  });
}
