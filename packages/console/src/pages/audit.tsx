import { type AuditEntry, SECOND } from "@agentbus/protocol";
import type { VNode } from "preact";
import type { PageProps } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Choice, Search } from "../view/filters.tsx";
import { whole } from "../view/format.ts";
import { Badge, Card, Empty, Loaded } from "../view/layout.tsx";
import { Pager, pageStart, Table } from "../view/table.tsx";
import { Ago, Text, visible } from "../view/text.tsx";

const KINDS: AuditEntry["kind"][] = ["denial", "approval", "redrive", "discard", "purge", "token", "peer", "backup"];

export function Audit({ params }: PageProps): VNode {
  const input = { kind: params.kind as AuditEntry["kind"], by: params.by, after: pageStart(params) };
  const live = useLive((bus) => bus.call("read_audit", input), [input], 5 * SECOND);
  return (
    <>
      <div class="toolbar">
        <Choice name="kind" params={params} label="Kind" options={KINDS} />
        <Search name="by" params={params} label="By whom" />
      </div>
      <Card>
        <Loaded live={live}>
          {({ entries, next }) => (
            <>
              {entries.length === 0 ? (
                <Empty icon="audit" title="No entries">
                  Nothing that fits is on this page of the trail.
                </Empty>
              ) : (
                <Table
                  label="Audit trail"
                  rows={entries}
                  keyOf={({ id }) => id}
                  columns={[
                    { title: "When", cell: ({ time }) => <Ago time={time} /> },
                    {
                      title: "What",
                      cell: ({ kind, action, times }) => (
                        <Badge of={kind}>
                          {kind === "denial" && "refused "}
                          {visible(action)}
                          {times && ` × ${whole(times)}`}
                        </Badge>
                      ),
                    },
                    { title: "By", cell: ({ by }) => <Text of={by} /> },
                    {
                      title: "Details",
                      class: "fill wrap",
                      cell: ({ details }) =>
                        Object.entries(details)
                          .filter(([, value]) => `${value}` !== "")
                          .map(([name, value]) => (
                            <span key={name} class="tag">
                              {name}{" "}
                              <b>
                                <Text of={[value].flat().join(", ")} />
                              </b>
                            </span>
                          )),
                    },
                  ]}
                />
              )}
              <Pager params={params} next={next} />
            </>
          )}
        </Loaded>
      </Card>
    </>
  );
}
