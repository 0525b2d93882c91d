import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse, stringify } from "yaml";
import { eventually } from "../behaviour/steps.ts";
import { describeWith } from "../brokers/describe-with.ts";
import { programPath, ServerProcess } from "../brokers/index.ts";
import { commandOn } from "../cli/agentbus.ts";
import { startPair } from "../federation/mesh.ts";
import { freePort } from "../support/free-port.ts";
import { tempFolder } from "../support/temp-folder.ts";

const inRepository = (path: string) => join(import.meta.dirname, "../..", path);
const RULES = inRepository("deploy/prometheus/alerts.yaml");
const alerts: { alert: string; expr: string }[] = parse(readFileSync(RULES, "utf8")).groups[0].rules;

function promtool(args: string[], input?: string) {
  const { status, stdout, stderr } = spawnSync(programPath("prometheus", "usr/bin/promtool"), args, {
    input,
    encoding: "utf8",
  });
  expect(status, stdout + stderr).toBe(0);
}

function yamlFile(content: object) {
  const file = join(tempFolder(), "file.yaml");
  writeFileSync(file, stringify(content));
  return file;
}

/** For each alert, an hour of series in promtool's notation: first as they are when all is well, then as they fire it. */
const CASES: Record<string, Record<string, [string, string]>> = {
  AgentBusDown: { 'up{job="agentbus"}': ["1+0x60", "0+0x60"] },
  AgentBusNotReady: { agent_bus_ready: ["1+0x60", "0+0x60"] },
  AgentBusDiskFilling: {
    agent_bus_disk_free_bytes: ["9000-1x60", "9000-50x60"],
    agent_bus_disk_reserve_bytes: ["100+0x60", "100+0x60"],
  },
  AgentBusSendsRefused: {
    'agent_bus_messages_total{kind="direct",outcome="accepted"}': ["0+100x60", "0+100x60"],
    'agent_bus_messages_total{kind="topic",outcome="refused"}': ["0+1x60", "0+10x60"],
  },
  AgentBusSendsSlow: {
    'agent_bus_send_duration_seconds_bucket{le="0.1"}': ["0+100x60", "0+90x60"],
    'agent_bus_send_duration_seconds_bucket{le="1"}': ["0+100x60", "0+100x60"],
    'agent_bus_send_duration_seconds_bucket{le="+Inf"}': ["0+100x60", "0+100x60"],
  },
  AgentBusMailStuck: { 'agent_bus_backlog_age_seconds{kind="direct"}': ["30+0x60", "3000+60x60"] },
  AgentBusMailboxFilling: { agent_bus_fullest_mailbox_ratio: ["0.5+0x60", "0.9+0x60"] },
  AgentBusDeadLetters: {
    'agent_bus_dead_letters_filed_total{reason="rejected"}': ["0+1x60", "0+1x60"],
    'agent_bus_dead_letters{reason="rejected"}': ["0+0x60", "0+1x60"],
  },
  AgentBusLinkDown: { agent_bus_link_up: ["1+0x60", "0+0x60"] },
  AgentBusTasksOverdue: { agent_bus_tasks_overdue: ["0+0x60", "1+0x60"] },
  AgentBusApprovalsWaiting: { 'agent_bus_tasks{state="held"}': ["0+0x60", "1+0x60"] },
};

test("each alert has a runbook", () => {
  const page = readFileSync(inRepository("docs/operations.md"), "utf8");
  for (const { alert } of alerts) expect(page).toContain(`| \`${alert}\` |`);
});

describeWith("prometheus", "with Prometheus", () => {
  test("each alert fires on its fault, and not without it", () => {
    promtool(["check", "rules", RULES]);
    expect(Object.keys(CASES)).toEqual(alerts.map(({ alert }) => alert));
    const tests = Object.entries(CASES).flatMap(([alert, given]) =>
      [0, 1].map((faulty) => ({
        interval: "1m",
        input_series: Object.entries(given).map(([series, values]) => ({ series, values: values[faulty] })),
        promql_expr_test: [
          {
            expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
            eval_time: "55m",
            exp_samples: faulty ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
          },
        ],
      })),
    );
    promtool(["test", "rules", yamlFile({ rule_files: [RULES], tests })]);
  });

  test("promtool accepts a loaded hub's metrics, and each query of the dashboard finds data in them", async () => {
    const { berlin } = await startPair();
    const credentials = await berlin.token("prometheus", { roles: ["metrics"] });
    const targets = [new URL(berlin.url).host];
    const config = yamlFile({
      scrape_configs: [
        {
          job_name: "agentbus",
          scrape_interval: "250ms",
          authorization: { credentials },
          static_configs: [{ targets }],
        },
      ],
    });
    const address = `127.0.0.1:${await freePort()}`;
    const args = [`--config.file=${config}`, `--storage.tsdb.path=${tempFolder()}`, `--web.listen-address=${address}`];
    const server = await ServerProcess.start(
      { program: programPath("prometheus", "usr/bin/prometheus"), args },
      /Server is ready/,
    );
    onTestFinished(() => server.kill());
    commandOn(berlin.home).start("bench --tenant default --duration 2m --rate 100 --senders 2 --recipients 3");

    const panels: { targets: { expr: string }[] }[] = JSON.parse(
      readFileSync(inRepository("deploy/grafana/agent-bus.json"), "utf8"),
    ).panels;
    const queries = panels.flatMap((panel) =>
      panel.targets.map(({ expr }) =>
        expr.replace("$hub", "berlin").replace("$tenant", "default").replace("$__rate_interval", "1m"),
      ),
    );
    const watched = alerts.flatMap(({ expr }) => expr.match(/\b(agent_bus_\w+|up)(\{.*?\})?/g) ?? []);
    expect(queries.length).toBeGreaterThan(panels.length);
    for (const query of [...queries, ...watched]) {
      await eventually(async () => {
        const response = await fetch(`http://${address}/api/v1/query?${new URLSearchParams({ query })}`);
        const { data } = (await response.json()) as { data?: { result: { value: [number, string] }[] } };
        expect(Number(data?.result[0]?.value[1]), query).not.toBeNaN();
      });
    }
    promtool(["check", "metrics"], (await berlin.owner.call("metrics", {})).text);
  }, 90_000);
});
