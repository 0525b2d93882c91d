import { type Message, SECOND } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { href, hrefWith, type PageProps } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Dialog } from "../view/dialog.tsx";
import { Search } from "../view/filters.tsx";
import { Card, Empty, Loaded } from "../view/layout.tsx";
import { Addressing, MessageBody, TraceLink } from "../view/message.tsx";
import { Excerpt } from "../view/payload.tsx";
import { Ago } from "../view/text.tsx";
import { Composer } from "./composer.tsx";

const LATEST = 200;

/** Each thread's latest message, newest first. */
function latestByThread(messages: Message[]): [string, Message][] {
  const threads = new Map<string, Message>();
  for (const message of messages.toReversed()) {
    const id = message.thread ?? message.msg_group;
    if (!threads.has(id)) threads.set(id, message);
  }
  return [...threads];
}

function Thread({ id }: { id: string }): VNode {
  const live = useLive((bus) => bus.call("history", { thread: id, limit: LATEST }), [id]);
  // Kept outside the reading, so that a draft outlives a break in the connection.
  const last = useMemo<{ message?: Message }>(() => ({}), []);
  last.message = live.value?.messages.at(-1) ?? last.message;
  return (
    <Card title="Thread" aside={<a href={hrefWith({ thread: undefined })}>Close</a>}>
      <Loaded live={live}>
        {({ messages, more }) => (
          <div class="inset">
            {(more || messages.length === 0) && <p class="faint">Earlier messages are not shown.</p>}
            <ol class="timeline">
              {messages.map((message) => (
                <li key={message.msg_group}>
                  <div class="toolbar">
                    <Addressing of={message} />
                    <Ago time={message.created} />
                    <span class="end">
                      <TraceLink id={message.msg_group} />
                    </span>
                  </div>
                  <MessageBody of={message} />
                </li>
              ))}
            </ol>
          </div>
        )}
      </Loaded>
      {last.message && (
        <div class="inset ruled">
          <Composer answering={last.message} />
        </div>
      )}
    </Card>
  );
}

export function Conversations({ params }: PageProps): VNode {
  const [writing, setWriting] = useState(false);
  const filters = { text: params.text, with: params.with, topic: params.topic };
  const live = useLive((bus) => bus.call("history", { ...filters, limit: LATEST }), [filters], 3 * SECOND);
  return (
    <>
      <div class="toolbar">
        <Search name="text" params={params} label="Search messages" />
        <Search name="with" params={params} label="To or from agent" />
        <Search name="topic" params={params} label="Topic pattern" />
        <button type="button" class="primary end" onClick={() => setWriting(true)}>
          New message
        </button>
      </div>
      <div class={params.thread ? "split opened" : "split"}>
        <Card>
          <Loaded live={live}>
            {({ messages, more }) =>
              messages.length === 0 ? (
                <Empty icon="talk" title="No messages">
                  Nothing that fits was sent in the last 24 hours.
                </Empty>
              ) : (
                <>
                  <ul class="threads" aria-label="Threads">
                    {latestByThread(messages).map(([id, message]) => (
                      <li key={id}>
                        <a class="row-link" href={hrefWith({ thread: id })} aria-current={id === params.thread}>
                          <Addressing of={message} />
                        </a>
                        <Ago time={message.created} />
                        <Excerpt of={message.payload} />
                        <span class="faint">{message.thread && "thread"}</span>
                      </li>
                    ))}
                  </ul>
                  {more && (
                    <footer class="pager">The latest {messages.length} messages. Search to go further back.</footer>
                  )}
                </>
              )
            }
          </Loaded>
        </Card>
        {params.thread ? (
          <Thread key={params.thread} id={params.thread} />
        ) : (
          <Card>
            <Empty icon="talk" title="Choose a thread">
              Reading it here leaves it unread for its agents.
            </Empty>
          </Card>
        )}
      </div>
      {writing && (
        <Dialog title="New message" onClose={() => setWriting(false)}>
          <Composer
            onSent={(id) => {
              setWriting(false);
              location.assign(href("conversations", { thread: id }));
            }}
          />
        </Dialog>
      )}
    </>
  );
}
