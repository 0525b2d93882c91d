import type { Message } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { PageProps } from "../live/route.ts";
import { useFeed } from "../live/use-feed.ts";
import { Dialog } from "../view/dialog.tsx";
import { Search } from "../view/filters.tsx";
import { clockTime, whole } from "../view/format.ts";
import { Card, Empty, Facts, Problem } from "../view/layout.tsx";
import { Addressing, MessageBody, TraceLink } from "../view/message.tsx";
import { Excerpt } from "../view/payload.tsx";
import { Table } from "../view/table.tsx";

export function Tail({ params }: PageProps): VNode {
  const feed = useFeed({ topic: params.topic, direct: !params.topic });
  const [paused, setPaused] = useState<Message[]>();
  const [opened, setOpened] = useState<Message>();
  const rows = paused ?? feed.messages;
  return (
    <>
      <div class="toolbar">
        <Search name="topic" params={params} label="Pattern, such as builds.>" />
        <span class="faint" role="status">
          {feed.listening ? "Listening" : "Not listening"} · {whole(feed.seen)} seen
          {feed.dropped > 0 && `, ${whole(feed.dropped)} skipped`}
        </span>
        <button type="button" class="end" onClick={() => setPaused(paused ? undefined : feed.messages)}>
          {paused ? "Resume" : "Pause"}
        </button>
      </div>
      {feed.error?.code !== "unavailable" && <Problem error={feed.error} />}
      <Card>
        {rows.length === 0 ? (
          <Empty icon="tail" title="Nothing yet">
            With no pattern, every topic and direct message appears here.
          </Empty>
        ) : (
          <Table
            label="Live messages"
            rows={rows}
            keyOf={({ msg_group }) => msg_group}
            columns={[
              { title: "Time", class: "extra", cell: ({ created }) => <time>{clockTime(created)}</time> },
              {
                title: "Message",
                class: "route",
                cell: (message) => (
                  <button type="button" class="row-link" onClick={() => setOpened(message)}>
                    <Addressing of={message} />
                  </button>
                ),
              },
              { title: "Payload", class: "fill", cell: ({ payload }) => <Excerpt of={payload} /> },
            ]}
          />
        )}
      </Card>
      {opened && (
        <Dialog drawer title="Message" onClose={() => setOpened(undefined)}>
          <Facts
            of={{ Sent: <Addressing of={opened} />, Trace: <TraceLink id={opened.msg_group} />, Scope: opened.scope }}
          />
          <MessageBody of={opened} />
        </Dialog>
      )}
    </>
  );
}
