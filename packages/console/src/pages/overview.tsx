import type { VNode } from "preact";
import { approvalsText, usePulse } from "../live/pulse.ts";
import { href } from "../live/route.ts";
import { Chart } from "../view/chart.tsx";
import { duration, whole } from "../view/format.ts";
import { Card, Empty, Facts, Loaded } from "../view/layout.tsx";
import { Table } from "../view/table.tsx";
import { Ago, Text, Unknown } from "../view/text.tsx";

function Tile(props: { title: string; to: string; figure?: string; note?: string; tone?: string | false }): VNode {
  return (
    <a class={`card tile ${props.tone || ""}`} href={href(props.to)}>
      <span>{props.title}</span>
      <strong>{props.figure ?? <Unknown />}</strong>
      <small>{props.note ?? "unknown"}</small>
    </a>
  );
}

function Tiles(): VNode {
  const { value: now } = usePulse();
  const up = now?.links.filter(({ state }) => state === "up").length;
  return (
    <div class="tiles">
      <Tile
        title="Agents online"
        to="agents"
        figure={now && whole(now.status.online)}
        note={now && `of ${whole(now.status.agents)}, with this console`}
      />
      <Tile
        title="Unread"
        to="agents"
        figure={now && whole(now.stats.unread)}
        note={now && "in mailboxes and outboxes"}
      />
      <Tile
        title="Dead letters"
        to="dead-letters"
        figure={now && whole(now.stats.dead_letters)}
        note={now && "to redrive or discard"}
        tone={!!now?.stats.dead_letters && "bad"}
      />
      <Tile
        title="Held tasks"
        to="approvals"
        figure={now && approvalsText(now.approvals)}
        note={now && "to approve or deny"}
        tone={!!now?.approvals && "warn"}
      />
      <Tile
        title="Links up"
        to="mesh"
        figure={now && `${up}`}
        note={now && `of ${now.links.length}`}
        tone={now && up !== now.links.length && "bad"}
      />
    </div>
  );
}

export function Overview(): VNode {
  const pulse = usePulse();
  return (
    <>
      <Tiles />
      <div class="columns">
        <Chart title="Messages a second" series={["accepted", "delivered", "acknowledged", "refused"]} />
        <Chart title="Backlog" series={["unread", "dead_letters"]} />
      </div>
      <div class="columns">
        <Card title="Deepest mailboxes">
          <Loaded live={pulse}>
            {({ stats }) =>
              stats.mailboxes.length === 0 ? (
                <Empty icon="check" title="No mail is waiting">
                  Every message has been acknowledged.
                </Empty>
              ) : (
                <Table
                  label="Deepest mailboxes"
                  rows={stats.mailboxes}
                  keyOf={({ kind, name }) => `${kind} ${name}`}
                  columns={[
                    {
                      title: "Mailbox",
                      class: "fill",
                      cell: ({ name, kind }) => (
                        <a class="row-link" href={kind === "outbox" ? href("mesh") : href("agents", { text: name })}>
                          <Text of={name} />
                        </a>
                      ),
                    },
                    { title: "Kind", cell: ({ kind }) => <span class="tag">{kind}</span> },
                    { title: "Unread", class: "figure", cell: ({ depth }) => whole(depth) },
                    { title: "Oldest", class: "figure", cell: ({ oldest_age_ms }) => duration(oldest_age_ms) },
                  ]}
                />
              )
            }
          </Loaded>
        </Card>
        <Card title="This hub">
          <Loaded live={pulse}>
            {({ status, stats }) => (
              <div class="inset">
                <Facts
                  of={{
                    Name: status.hub,
                    Backend: status.log_backend,
                    Durability: status.durability.summary,
                    Started: <Ago time={stats.counters.since} />,
                    "Since then": `${whole(stats.counters.accepted)} accepted, ${whole(stats.counters.refused)} refused`,
                    Subscribed:
                      status.topics.length === 0
                        ? "no topics"
                        : status.topics.slice(0, 12).map(({ topic, subscribers }) => (
                            <span key={topic} class="tag">
                              <Text of={topic} /> <b>{whole(subscribers)}</b>
                            </span>
                          )),
                  }}
                />
              </div>
            )}
          </Loaded>
        </Card>
      </div>
    </>
  );
}
