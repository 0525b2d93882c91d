import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { freePort } from "../support/free-port.ts";
import {
  type Broker,
  type BrokerOptions,
  configText,
  hubEnvironment,
  launch,
  type Settings,
  type Site,
} from "./broker.ts";
import { programPath } from "./programs.ts";

/** The classes behind `kafka-consumer-groups.sh` and its like. */
const TOOLS = {
  "consumer-groups": "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand",
  topics: "org.apache.kafka.tools.TopicCommand",
  configs: "org.apache.kafka.tools.ConfigCommand",
  "get-offsets": "org.apache.kafka.tools.GetOffsetShell",
  "console-consumer": "org.apache.kafka.tools.consumer.ConsoleConsumer",
} as const;

const QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx1g"];
const PRODUCTION_JVM = ["-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-Xms1g", "-Xmx1g"];

export interface KafkaOptions extends BrokerOptions {
  /** Each node is a broker and a controller. Topics are replicated to all by default. */
  nodes?: 1 | 3;
}

/** `kill`, `restart` and `stop` act on all nodes; `port`, `proxy`, `folder` and `log` are the first node's. */
export interface KafkaBroker extends Broker {
  /** A node's index is its id. */
  nodes: Broker[];
  /** Runs one of Kafka's own tools against the cluster and gives what it printed. */
  tool(name: keyof typeof TOOLS, ...args: string[]): Promise<string>;
}

/** The ports on which a node speaks plain text to other nodes and to tools, whatever clients must use. */
interface Member {
  id: number;
  internalPort: number;
  controllerPort: number;
}

export async function startKafka(options: KafkaOptions = {}): Promise<KafkaBroker> {
  const members: Member[] = [];
  for (let id = 0; id < (options.nodes ?? 1); id++) {
    members.push({ id, internalPort: await freePort(), controllerPort: await freePort() });
  }
  const nodes = await startNodes(members, options);
  const url = nodes.map((node) => node.url).join(",");
  const internal = members.map((member) => `127.0.0.1:${member.internalPort}`).join(",");
  const onAllNodes = (step: "kill" | "restart" | "stop") => async (): Promise<void> => {
    await Promise.all(nodes.map((node) => node[step]()));
  };
  return {
    ...(nodes[0] as Broker),
    url,
    env: hubEnvironment("kafka", url),
    nodes,
    kill: onAllNodes("kill"),
    restart: onAllNodes("restart"),
    stop: onAllNodes("stop"),
    tool: (name, ...args) => runClass(TOOLS[name], ["--bootstrap-server", internal, ...args]),
  };
}

/** All at once, because none is ready until a majority is up. */
async function startNodes(members: Member[], options: KafkaOptions): Promise<Broker[]> {
  const clusterId = randomBytes(16).toString("base64url");
  const starts = members.map((member) =>
    launch("kafka", options, async (site) => {
      const file = join(site.folder, "server.properties");
      const settings = { ...nodeSettings(site, member, members, options), ...securitySettings(options) };
      await writeFile(file, configText(settings, options.config, "="));
      await runClass("kafka.tools.StorageTool", ["format", `--cluster-id=${clusterId}`, "--config", file]);
      const flags = [...(options.benchmark ? PRODUCTION_JVM : QUICK_JVM), `-Djava.io.tmpdir=${site.folder}`];
      return {
        url: `127.0.0.1:${site.publicPort}`,
        command: { program: "java", args: [...flags, ...commonJvmFlags(), "kafka.Kafka", file] },
        ready: /Kafka Server started/,
      };
    }),
  );
  try {
    return await Promise.all(starts);
  } catch (error) {
    await Promise.allSettled(starts.map(async (start) => (await start).stop()));
    throw error;
  }
}

function commonJvmFlags(): string[] {
  return [
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-cp",
    programPath("kafka", "lib/*"),
  ];
}

async function runClass(name: string, args: string[]): Promise<string> {
  const command = [...QUICK_JVM, ...commonJvmFlags(), name, ...args];
  return (await promisify(execFile)("java", command, { maxBuffer: 64 * 1024 * 1024 })).stdout;
}

function nodeSettings(site: Site, member: Member, members: Member[], { benchmark }: KafkaOptions): Settings {
  const internal = `INTERNAL://127.0.0.1:${member.internalPort}`;
  const majority = Math.floor(members.length / 2) + 1;
  return {
    "process.roles": "broker,controller",
    "node.id": member.id,
    "log.dirs": join(site.folder, "data"),
    listeners: `CLIENT://127.0.0.1:${site.port},${internal},CONTROLLER://127.0.0.1:${member.controllerPort}`,
    "advertised.listeners": `CLIENT://127.0.0.1:${site.publicPort},${internal}`,
    "inter.broker.listener.name": "INTERNAL",
    "controller.listener.names": "CONTROLLER",
    "controller.quorum.voters": members.map(({ id, controllerPort }) => `${id}@127.0.0.1:${controllerPort}`).join(","),
    "default.replication.factor": members.length,
    "min.insync.replicas": majority,
    "offsets.topic.replication.factor": members.length,
    "transaction.state.log.replication.factor": members.length,
    "transaction.state.log.min.isr": majority,
    "share.coordinator.state.topic.replication.factor": members.length,
    "share.coordinator.state.topic.min.isr": majority,
    ...(!benchmark && {
      "offsets.topic.num.partitions": 3,
      "transaction.state.log.num.partitions": 1,
      "group.initial.rebalance.delay.ms": 0,
      "log.cleaner.dedupe.buffer.size": 8 * 1024 * 1024,
      // A killed node may rejoin, and its partitions get new leaders, only after its session ends.
      "broker.heartbeat.interval.ms": 250,
      "broker.session.timeout.ms": 4000,
    }),
  };
}

function securitySettings({ tls, credentials }: KafkaOptions): Settings {
  const protocol = `${credentials ? "SASL_" : ""}${tls ? "SSL" : "PLAINTEXT"}`;
  const escaped = (pem: string): string => pem.replaceAll("\n", "\\n");
  return {
    "listener.security.protocol.map": `CLIENT:${protocol},INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT`,
    ...(tls && {
      "ssl.keystore.type": "PEM",
      "ssl.keystore.key": escaped(tls.key),
      "ssl.keystore.certificate.chain": escaped(tls.cert),
    }),
    ...(credentials && {
      "sasl.enabled.mechanisms": "PLAIN",
      "listener.name.client.plain.sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required user_${credentials.user}="${credentials.password}";`,
    }),
  };
}
