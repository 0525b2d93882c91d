import type { Agent, Output } from "@agentbus/protocol";
import type { VNode } from "preact";
import { href, hrefWith, type PageProps } from "../live/route.ts";
import { useSession } from "../live/session.ts";
import { useLive } from "../live/use-live.ts";
import { Choice, Search } from "../view/filters.tsx";
import { counted, duration, whole } from "../view/format.ts";
import { Badge, Card, Empty, Loaded } from "../view/layout.tsx";
import { type Column, Pager, pageStart, Table } from "../view/table.tsx";
import { Ago, Figure, Text } from "../view/text.tsx";

const PAGE_ROWS = 100;

/** A name that has mail but has never called is a row too: its mail is the likeliest to be stuck. */
interface Row {
  name: string;
  agent?: Agent;
  unread: number;
  oldest: number;
}

function rowsOf([{ roster }, { mailboxes }]: [Output<"roster">, Output<"stats">]): Row[] {
  const rows = new Map<string, Row>(
    roster.map((agent) => [agent.agent_id, { name: agent.agent_id, agent, unread: 0, oldest: 0 }]),
  );
  for (const { name, kind, depth, oldest_age_ms } of mailboxes) {
    if (kind === "outbox") continue;
    const row = rows.get(name) ?? { name, unread: 0, oldest: 0 };
    rows.set(name, { ...row, unread: row.unread + depth, oldest: Math.max(row.oldest, oldest_age_ms) });
  }
  return [...rows.values()];
}

const ORDERS: Record<string, (left: Row, right: Row) => number> = {
  name: (left, right) => (left.name < right.name ? -1 : 1),
  load: (left, right) => (right.agent?.load ?? -1) - (left.agent?.load ?? -1),
  unread: (left, right) => right.unread - left.unread,
  oldest: (left, right) => right.oldest - left.oldest,
};

const presenceOf = ({ agent }: Row): string => agent?.presence ?? "never_seen";
const wordsOf = ({ name, agent }: Row): string =>
  [name, agent?.provider, agent?.host, agent?.summary, agent?.capabilities].join(" ").toLowerCase();

export function Agents({ params }: PageProps): VNode {
  const { me } = useSession();
  const live = useLive(async (bus) => rowsOf(await Promise.all([bus.call("roster", {}), bus.call("stats", {})])), []);
  const { text, presence, sort = "unread" } = params;
  const rows = (live.value ?? [])
    .filter(
      (row) => (!presence || presenceOf(row) === presence) && (!text || wordsOf(row).includes(text.toLowerCase())),
    )
    .sort(ORDERS[sort]);
  const start = Number(pageStart(params)) || 0;
  const sortable = (title: string, by: string): Pick<Column<Row>, "title" | "sorted"> => ({
    title: <a href={hrefWith({ sort: by, from: undefined })}>{title}</a>,
    sorted: sort !== by ? undefined : by === "name" ? "ascending" : "descending",
  });
  return (
    <>
      <div class="toolbar">
        <Choice name="presence" params={params} label="Presence" options={["online", "offline", "never_seen"]} />
        <Search name="text" params={params} label="Name, provider or capability" />
      </div>
      <Card>
        <Loaded live={live}>
          {() =>
            rows.length === 0 ? (
              <Empty icon="agents" title="No agent fits">
                Change the search, or put one on the bus with <code>agentbus connect</code>.
              </Empty>
            ) : (
              <>
                <Table
                  label="Agents"
                  rows={rows.slice(start, start + PAGE_ROWS)}
                  keyOf={({ name }) => name}
                  columns={[
                    {
                      ...sortable("Agent", "name"),
                      cell: ({ name }) => (
                        <a class="row-link" href={href("conversations", { with: name })}>
                          <Text of={name} /> {name === me.sub && <span class="tag">you</span>}
                        </a>
                      ),
                    },
                    { title: "Presence", cell: (row) => <Badge of={presenceOf(row)} /> },
                    { title: "Status", class: "extra", cell: ({ agent }) => <Text of={agent?.status} /> },
                    {
                      title: "About",
                      class: "fill extra",
                      cell: ({ agent }) => (
                        <span class="excerpt">
                          {agent?.capabilities.slice(0, 3).map((each) => (
                            <span key={each} class="tag">
                              <Text of={each} />
                            </span>
                          ))}{" "}
                          <Text of={agent?.summary ?? agent?.provider} />
                        </span>
                      ),
                    },
                    {
                      ...sortable("Load", "load"),
                      class: "figure extra",
                      cell: ({ agent }) => agent?.load !== undefined && whole(agent.load),
                    },
                    // The mail of another hub's agent is not known here.
                    {
                      ...sortable("Unread", "unread"),
                      class: "figure",
                      cell: ({ name, unread }) => <Figure of={name.includes("@") ? undefined : unread} />,
                    },
                    {
                      ...sortable("Oldest", "oldest"),
                      class: "figure",
                      cell: ({ unread, oldest }) => unread > 0 && duration(oldest),
                    },
                    {
                      title: "Last seen",
                      class: "figure extra",
                      cell: ({ agent }) => agent && <Ago time={agent.last_seen} />,
                    },
                  ]}
                />
                <Pager params={params} next={start + PAGE_ROWS < rows.length ? `${start + PAGE_ROWS}` : undefined}>
                  {counted(rows.length, "agent")}
                </Pager>
              </>
            )
          }
        </Loaded>
      </Card>
    </>
  );
}
