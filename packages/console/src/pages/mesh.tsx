import type { Output } from "@agentbus/protocol";
import type { VNode } from "preact";
import { usePulse } from "../live/pulse.ts";
import { brief, duration } from "../view/format.ts";
import { Badge, Card, Empty, Loaded, toneOf } from "../view/layout.tsx";
import { Table } from "../view/table.tsx";
import { Ago, Figure, Text } from "../view/text.tsx";

type Link = Output<"list_hubs">["hubs"][number];

const pillWidth = (text: string, height: number): number => text.length * (height > 30 ? 8 : 6.5) + height * 0.8;

function Pill({
  x,
  y,
  text,
  height,
  kind,
}: {
  x: number;
  y: number;
  text: string;
  height: number;
  kind?: string;
}): VNode {
  const width = pillWidth(text, height);
  return (
    <g class={kind}>
      <rect x={x - width / 2} y={y - height / 2} width={width} height={height} rx="11" />
      <text x={x} y={y}>
        {text}
      </text>
    </g>
  );
}

/** This hub in the middle and its peers around it, since a hub knows the state of its own links alone. */
function Graph({ hub, links }: { hub: string; links: Link[] }): VNode {
  // On a narrow screen the first link points up, where there is room for its label.
  const upright = innerWidth < 600;
  const radius = links.length < 3 && !upright ? 40 : Math.max(160, links.length * 22);
  const [width, height] = [upright ? 420 : Math.max(900, radius * 4), radius * 2 + 110];
  return (
    <div class="graph">
      <svg
        viewBox={`${-width / 2} ${-height / 2} ${width} ${height}`}
        height={height}
        width="100%"
        role="img"
        aria-label="The mesh"
      >
        {links.map(({ id, state, backlog }, index) => {
          const angle = (2 * Math.PI * index) / links.length - (upright ? Math.PI / 2 : 0);
          const [x, y] = [Math.cos(angle) * (width / 2 - (upright ? 50 : 130)), Math.sin(angle) * radius];
          // A long name moves inward, to stay in the picture.
          const nameX = Math.sign(x) * Math.min(Math.abs(x), (width - pillWidth(id, 42)) / 2 - 8);
          return (
            <g key={id} class={toneOf(state)}>
              <line x2={x} y2={y} />
              <Pill
                x={x * 0.52}
                y={y * 0.52}
                height={22}
                kind="state"
                text={backlog ? `${state} · ${brief(backlog)} waiting` : state}
              />
              <Pill x={nameX} y={y} height={42} text={id} />
            </g>
          );
        })}
        <Pill x={0} y={0} height={46} text={hub} kind="home" />
      </svg>
    </div>
  );
}

export function Mesh(): VNode {
  return (
    <Card>
      <Loaded live={usePulse()}>
        {({ status, links }) =>
          links.length === 0 ? (
            <Empty icon="mesh" title="This hub stands alone">
              Link it with another through <code>agentbus hub</code>.
            </Empty>
          ) : (
            <>
              <Graph hub={status.hub} links={links} />
              <Table
                label="Links"
                rows={links}
                keyOf={({ id }) => id}
                columns={[
                  {
                    title: "Hub",
                    cell: ({ id, reaches }) => (
                      <span class="addressing">
                        {id}{" "}
                        {reaches.map((far) => (
                          <span key={far} class="tag">
                            reaches {far}
                          </span>
                        ))}
                      </span>
                    ),
                  },
                  { title: "State", cell: ({ state }) => <Badge of={state} /> },
                  { title: "Backlog", class: "figure", cell: ({ backlog }) => <Figure of={backlog} /> },
                  {
                    title: "Oldest",
                    class: "figure extra",
                    cell: (link) => link.backlog > 0 && duration(link.oldest_age_ms),
                  },
                  {
                    title: "Last contact",
                    class: "extra",
                    cell: (link) => (link.last_contact ? <Ago time={link.last_contact} /> : "never"),
                  },
                  {
                    title: "Address or fault",
                    class: "fill wrap",
                    cell: (link) => (
                      <span class="excerpt">
                        <Text of={(link.state !== "up" && link.last_error?.message) || link.url || "dials in"} />
                      </span>
                    ),
                  },
                ]}
              />
            </>
          )
        }
      </Loaded>
    </Card>
  );
}
