import type { VNode } from "preact";
import { href, type PageProps } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Search } from "../view/filters.tsx";
import { counted } from "../view/format.ts";
import { Badge, Card, Empty, Facts, Loaded } from "../view/layout.tsx";
import { Addressing } from "../view/message.tsx";
import { Table } from "../view/table.tsx";
import { Ago, Text } from "../view/text.tsx";

const LISTED = 200;
const STUCK_FIRST = ["dead_letter", "unread", "acknowledged"];

function Traced({ id }: { id: string }): VNode {
  const live = useLive((bus) => bus.call("trace", { msg_group: id }), [id]);
  return (
    <Loaded live={live}>
      {({ message, recipients }) => (
        <>
          <Card
            title="Message"
            aside={<a href={href("conversations", { thread: message.thread ?? id })}>Read its thread</a>}
          >
            <div class="inset">
              <Facts
                of={{
                  Sent: <Addressing of={message} />,
                  When: <Ago time={message.created} />,
                  Scope: message.scope,
                  "Came through": message.federated_from?.join(" → "),
                }}
              />
            </div>
          </Card>
          <Card title={counted(recipients.length, "recipient")}>
            {recipients.length === 0 ? (
              <Empty icon="agents" title="It was queued for nobody">
                Its topic had no subscriber.
              </Empty>
            ) : (
              <Table
                label="Recipients"
                keyOf={({ kind, recipient }) => `${kind} ${recipient}`}
                rows={recipients
                  .toSorted((left, right) => STUCK_FIRST.indexOf(left.state) - STUCK_FIRST.indexOf(right.state))
                  .slice(0, LISTED)}
                columns={[
                  {
                    title: "Recipient",
                    cell: ({ recipient, kind, state }) => (
                      <a
                        class="row-link"
                        href={
                          state === "dead_letter"
                            ? href("dead-letters", { recipient, text: id })
                            : kind === "link"
                              ? href("mesh")
                              : href("agents", { text: recipient })
                        }
                      >
                        <Text of={recipient} /> {kind === "link" && <span class="tag">link</span>}
                      </a>
                    ),
                  },
                  {
                    title: "State",
                    cell: ({ state, kind }) => (
                      <Badge of={state}>{kind === "link" && state === "acknowledged" ? "Crossed" : undefined}</Badge>
                    ),
                  },
                  {
                    title: "Since or why",
                    class: "fill wrap",
                    cell: ({ since, reason }) => (since ? <Ago time={since} /> : <Text of={reason} />),
                  },
                ]}
              />
            )}
            {recipients.length > LISTED && (
              <footer class="pager">The first {LISTED}, with those that are stuck first.</footer>
            )}
          </Card>
        </>
      )}
    </Loaded>
  );
}

export function Trace({ params }: PageProps): VNode {
  return (
    <>
      <div class="toolbar">
        <Search name="id" params={params} label="Message id" />
      </div>
      {params.id ? (
        <Traced id={params.id} />
      ) : (
        <Card>
          <Empty icon="trace" title="Follow one message">
            Paste its <code>msg_group</code>, or click an id on any page.
          </Empty>
        </Card>
      )}
    </>
  );
}
