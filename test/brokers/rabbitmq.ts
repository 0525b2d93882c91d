import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../support/free-port.ts";
import { type Broker, type BrokerOptions, configText, launch, loopbackUrl, type Settings } from "./broker.ts";
import { programPath } from "./programs.ts";

export interface RabbitMqOptions extends BrokerOptions {
  /** The text of `advanced.config`, in Erlang terms, for settings that `rabbitmq.conf` lacks. */
  advancedConfig?: string;
  /** Such as `rabbitmq_management`. Bind a plugin's listener to loopback in `config`. */
  plugins?: string[];
}

export interface RabbitMqBroker extends Broker {
  /** Runs `rabbitmqctl` against this node and gives what it printed. */
  ctl(...args: string[]): Promise<string>;
}

const script = (name: string): string => programPath("rabbitmq", `lib/rabbitmq/sbin/${name}`);

export async function startRabbitMq(options: RabbitMqOptions = {}): Promise<RabbitMqBroker> {
  let env: NodeJS.ProcessEnv = {};
  const broker = await launch("rabbitmq", options, async ({ folder, port, publicPort }) => {
    await writeFile(join(folder, "rabbitmq.conf"), configText(settings(port, options), options.config, " = "));
    await writeFile(join(folder, "advanced.config"), options.advancedConfig ?? "[].");
    await writeFile(join(folder, "enabled_plugins"), `[${options.plugins ?? ""}].`);
    env = await nodeEnvironment(folder, options);
    return {
      url: loopbackUrl(options.tls ? "amqps" : "amqp", publicPort, options.credentials),
      // Allowing input makes the script exec the Erlang VM, so that a kill and its wait are the VM's own.
      command: { program: script("rabbitmq-server"), args: ["-noinput"], env: { ...env, RABBITMQ_ALLOW_INPUT: "1" } },
      ready: /Server startup complete/,
      // Left to itself, Erlang starts a port mapper that is shared, listens everywhere and never ends.
      companion: {
        command: { program: programPath("rabbitmq", "bin/epmd"), args: ["-d"], env },
        ready: /epmd running/,
      },
    };
  });
  return {
    ...broker,
    async ctl(...args) {
      const port = String(await freePort());
      const { stdout } = await promisify(execFile)(script("rabbitmqctl"), args, {
        env: { ...process.env, ...env, RABBITMQ_CTL_DIST_PORT_MIN: port, RABBITMQ_CTL_DIST_PORT_MAX: port },
        maxBuffer: 64 * 1024 * 1024,
      });
      return stdout;
    },
  };
}

function settings(port: number, { tls, credentials }: RabbitMqOptions): Settings {
  return {
    [tls ? "listeners.ssl.default" : "listeners.tcp.default"]: `127.0.0.1:${port}`,
    "distribution.listener.interface": "127.0.0.1",
    ...(tls && {
      "listeners.tcp": "none",
      "ssl_options.cacertfile": tls.caFile,
      "ssl_options.certfile": tls.certFile,
      "ssl_options.keyfile": tls.keyFile,
      "ssl_options.verify": "verify_none",
      "ssl_options.fail_if_no_peer_cert": false,
    }),
    ...(credentials && { default_user: credentials.user, default_pass: `'${credentials.password}'` }),
  };
}

async function nodeEnvironment(folder: string, { benchmark }: RabbitMqOptions): Promise<NodeJS.ProcessEnv> {
  const noBusyWaiting = "+sbwt none +sbwtdcpu none +sbwtdio none";
  return {
    PATH: `${programPath("rabbitmq", "bin")}${delimiter}${process.env.PATH}`,
    HOME: folder,
    LC_ALL: "C.UTF-8",
    ERL_EPMD_ADDRESS: "127.0.0.1",
    ERL_EPMD_PORT: String(await freePort()),
    ERL_AFLAGS: `-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} ${benchmark ? "" : noBusyWaiting}`,
    // Schedulers pinned to cores stall when several nodes and tests share those cores.
    ...(!benchmark && { RABBITMQ_SCHEDULER_BIND_TYPE: "u" }),
    RABBITMQ_NODENAME: "rabbit@localhost",
    RABBITMQ_DIST_PORT: String(await freePort()),
    RABBITMQ_CONFIG_FILE: join(folder, "rabbitmq.conf"),
    RABBITMQ_ADVANCED_CONFIG_FILE: join(folder, "advanced.config"),
    RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, "enabled_plugins"),
    RABBITMQ_MNESIA_BASE: join(folder, "data"),
    RABBITMQ_LOG_BASE: folder,
    RABBITMQ_LOGS: "-",
  };
}
