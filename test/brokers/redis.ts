import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Broker, type BrokerOptions, configText, launch, loopbackUrl, type Settings } from "./broker.ts";
import { programPath } from "./programs.ts";

export function startRedis(options: BrokerOptions = {}): Promise<Broker> {
  const { tls, credentials } = options;
  return launch("redis", options, async ({ folder, port, publicPort }) => {
    const settings: Settings = {
      bind: "127.0.0.1",
      port,
      save: '""',
      appendonly: "yes",
      appendfsync: "always",
      ...(tls && {
        port: 0,
        "tls-port": port,
        "tls-cert-file": tls.certFile,
        "tls-key-file": tls.keyFile,
        "tls-auth-clients": "no",
      }),
      ...(credentials && {
        "user default": "off",
        [`user ${credentials.user}`]: `on ${JSON.stringify(`>${credentials.password}`)} ~* &* +@all`,
      }),
    };
    const file = join(folder, "redis.conf");
    await writeFile(file, configText(settings, options.config, " "));
    return {
      url: loopbackUrl(tls ? "rediss" : "redis", publicPort, credentials),
      command: { program: programPath("redis", "bin/redis-server"), args: [file] },
      ready: /Ready to accept connections/,
    };
  });
}
