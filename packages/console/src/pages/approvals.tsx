import type { VNode } from "preact";
import type { PageProps } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Card, Empty, Loaded } from "../view/layout.tsx";
import { Pager, pageStart } from "../view/table.tsx";
import { TaskDetails } from "./task-details.tsx";

export function Approvals({ params }: PageProps): VNode {
  const after = pageStart(params);
  const live = useLive((bus) => bus.call("list_approvals", { after }), [after]);
  return (
    <Loaded live={live}>
      {({ approvals, next }) => (
        <>
          {approvals.length === 0 && (
            <Card>
              <Empty icon="approve" title="Nothing waits for you">
                A task that the policy holds appears here.
              </Empty>
            </Card>
          )}
          {/* New ones go below, so that no other task's button moves under the pointer. */}
          {approvals.toReversed().map(({ id, task }) => (
            <Card key={id}>
              <div class="inset">
                <TaskDetails task={task} />
              </div>
            </Card>
          ))}
          <Pager params={params} next={next} />
        </>
      )}
    </Loaded>
  );
}
