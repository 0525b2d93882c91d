// `npm run --silent bench -- --json | npx tsx bench/chart.ts > docs/performance.svg`
import { json } from "node:stream/consumers";
import type { Result } from "./measure.ts";
import type { Row } from "./row.ts";
import { PEERS, SUBJECT } from "./systems/index.ts";

type Report = Pick<Row, "name" | "metrics"> & { results: Result[] };

const CHARTED = ["crowd", "firehose", "fan-out", "ping"];
const PANEL = { width: 380, height: 130, label: 70, bar: 230, line: 22 };

const format = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 }).format;

function panel({ name, metrics, results }: Report, index: number): string {
  const [metric = "", { unit = "", better = "" } = {}] = Object.entries(metrics)[0] ?? [];
  const figures = results.flatMap((result) =>
    "medians" in result && [SUBJECT, ...PEERS].includes(result.name)
      ? { ...result, figure: result.medians[metric] ?? 0 }
      : [],
  );
  const largest = Math.max(...figures.map(({ figure }) => figure));
  const bars = figures.map(({ name, figure }, line) => {
    const [y, width] = [28 + line * PANEL.line, Math.round((figure / largest) * PANEL.bar)];
    const fill = name === SUBJECT ? "#2563eb" : "#9ca3af";
    return `<text y="${y + 12}">${name}</text><rect x="${PANEL.label}" y="${y}" width="${width}" height="16" fill="${fill}"/>
<text x="${PANEL.label + width + 6}" y="${y + 12}">${format(figure)}</text>`;
  });
  const [x, y] = [12 + (index % 2) * PANEL.width, 6 + Math.floor(index / 2) * PANEL.height];
  const title = `<text y="16"><tspan font-weight="bold">${name}</tspan>: ${unit}, ${better} is better</text>`;
  return `<g transform="translate(${x} ${y})">${title}\n${bars.join("\n")}</g>`;
}

const { rows } = (await json(process.stdin)) as { rows: Report[] };
const panels = rows.filter(({ name }) => CHARTED.includes(name)).map(panel);
const size = `width="${2 * PANEL.width}" height="${Math.ceil(panels.length / 2) * PANEL.height + 6}"`;
console.log(`<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">
<title>AgentBus beside NATS JetStream, RabbitMQ and Redis Streams</title>
<rect width="100%" height="100%" fill="#fff"/>\n${panels.join("\n")}\n</svg>`);
