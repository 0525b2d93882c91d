import { type DeadLetter, type DeadLetterReason, type Input, SECOND } from "@agentbus/protocol";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { PageProps } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Dialog } from "../view/dialog.tsx";
import { Choice, Search } from "../view/filters.tsx";
import { Icon } from "../view/icon.tsx";
import { Badge, Card, Empty, Facts, Loaded } from "../view/layout.tsx";
import { Addressing, MessageBody, TraceLink } from "../view/message.tsx";
import { Excerpt } from "../view/payload.tsx";
import { Pager, pageStart, Table } from "../view/table.tsx";
import { Ago, Text } from "../view/text.tsx";
import { type Removal, RemovalDialog } from "./removal.tsx";

export function DeadLetters({ params }: PageProps): VNode {
  const filters = {
    reason: params.reason as DeadLetterReason | undefined,
    recipient: params.recipient,
    text: params.text,
  };
  const input = { ...filters, after: pageStart(params) };
  const live = useLive((bus) => bus.call("read_dlq", input), [input], 3 * SECOND);
  const [ticked, setTicked] = useState<string[]>([]);
  const [opened, setOpened] = useState<DeadLetter>();
  const [removal, setRemoval] = useState<Removal>();
  const [outcome, setOutcome] = useState<string>();

  const shown = live.value?.dead_letters.map(({ id }) => id) ?? [];
  const ids = shown.filter((id) => ticked.includes(id));
  const isFiltered = Object.values(filters).some(Boolean);
  const reasons = [...new Set([...Object.keys(live.value?.counts ?? {}), filters.reason ?? []].flat())].sort();
  const buttons = (which: Input<"redrive">, suffix: string, disabled = false): VNode => (
    <>
      <button
        type="button"
        class="danger end"
        disabled={disabled}
        onClick={() => setRemoval({ how: "discard", which })}
      >
        Discard{suffix}
      </button>
      <button type="button" class="primary" disabled={disabled} onClick={() => setRemoval({ how: "redrive", which })}>
        Redrive{suffix}
      </button>
    </>
  );
  const tick = (label: string, these: string[]): VNode => {
    const checked = these.every((id) => ids.includes(id));
    return (
      <input
        type="checkbox"
        aria-label={label}
        checked={checked}
        onChange={() => setTicked(checked ? ids.filter((id) => !these.includes(id)) : [...ids, ...these])}
      />
    );
  };
  const closeRemoval = (said?: string): void => {
    setRemoval(undefined);
    setOutcome(said);
    if (said) setOpened(undefined);
  };

  return (
    <>
      <div class="toolbar">
        <Choice name="reason" params={params} label="Reason" options={reasons} counts={live.value?.counts} />
      </div>
      <div class="toolbar">
        <Search name="text" params={params} label="Search dead letters" />
        <Search name="recipient" params={params} label="Recipient" />
        {ids.length > 0
          ? buttons({ ids }, ` ${ids.length} selected`)
          : buttons({ ...filters, all: !isFiltered }, isFiltered ? " all that fit" : " all", shown.length === 0)}
      </div>
      {outcome && (
        <p class="notice good" role="status">
          <Icon name="check" />
          <Text of={outcome} />
        </p>
      )}
      <Card>
        <Loaded live={live}>
          {({ dead_letters, next }) => (
            <>
              {dead_letters.length === 0 ? (
                <Empty icon="check" title={isFiltered || params.from ? "No dead letter fits" : "No dead letters"}>
                  Mail that is rejected, expires or is refused by a peer comes here.
                </Empty>
              ) : (
                <Table
                  label="Dead letters"
                  rows={dead_letters}
                  keyOf={({ id }) => id}
                  columns={[
                    { title: tick("Select this page", shown), class: "tick", cell: ({ id }) => tick("Select", [id]) },
                    { title: "Reason", cell: ({ reason }) => <Badge of={reason} /> },
                    { title: "Recipient", class: "extra", cell: ({ recipient }) => <Text of={recipient} /> },
                    {
                      title: "Why",
                      cell: (letter) => (
                        <button type="button" class="row-link" onClick={() => setOpened(letter)}>
                          <Text of={letter.detail} />
                        </button>
                      ),
                    },
                    {
                      title: "Payload",
                      class: "fill extra",
                      cell: ({ message, raw }) => <Excerpt of={message?.payload ?? raw} />,
                    },
                    { title: "When", class: "figure extra", cell: ({ created }) => <Ago time={created} /> },
                  ]}
                />
              )}
              <Pager params={params} next={next} />
            </>
          )}
        </Loaded>
      </Card>
      {opened && (
        <Dialog drawer title="Dead letter" onClose={() => setOpened(undefined)}>
          <Facts
            of={{
              Reason: <Badge of={opened.reason} />,
              Why: opened.detail,
              Recipient: opened.recipient,
              When: <Ago time={opened.created} />,
              Sent: opened.message && <Addressing of={opened.message} />,
              Trace: opened.message && <TraceLink id={opened.message.msg_group} />,
            }}
          />
          <MessageBody of={opened.message ?? { payload: opened.raw }} />
          <div class="toolbar">{buttons({ ids: [opened.id] }, "")}</div>
        </Dialog>
      )}
      {removal && <RemovalDialog {...removal} onClose={closeRemoval} />}
    </>
  );
}
