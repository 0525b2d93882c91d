import { TASK_STATES, type Task, type TaskState } from "@agentbus/protocol";
import type { VNode } from "preact";
import { hrefWith, type PageProps, setParams } from "../live/route.ts";
import { useLive } from "../live/use-live.ts";
import { Dialog } from "../view/dialog.tsx";
import { Choice, Search } from "../view/filters.tsx";
import { labelOf } from "../view/format.ts";
import { Badge, Card, Empty, Loaded, toneOf } from "../view/layout.tsx";
import { Pager, pageStart, Table } from "../view/table.tsx";
import { Ago, Text } from "../view/text.tsx";
import { TaskDetails } from "./task-details.tsx";

interface Step {
  time: string;
  state: string;
  text: string;
  task: Task;
}

function stepsOf(task: Task): Step[] {
  const { approval, attempts = [], state } = task;
  const step = (time: string, what: string, by?: string, why?: string): Step => ({
    time,
    state: what,
    text: [by && `by ${by}`, why].filter(Boolean).join(": "),
    task,
  });
  const isTold = state === attempts.at(-1)?.outcome || state === "pending";
  return [
    step(task.created, "dispatched", task.dispatcher),
    ...(approval ? [step(approval.time, approval.decision, approval.by, approval.reason)] : []),
    ...attempts.flatMap((each) => [
      step(each.started, "claimed", each.worker),
      step(each.ended, each.outcome, each.worker, each.error),
    ]),
    ...(isTold ? [] : [step(task.updated, state, task.worker, task.error ?? task.note)]),
  ];
}

function Timeline({ tasks }: { tasks: Task[] }): VNode {
  const steps = tasks
    .toReversed()
    .flatMap(stepsOf)
    .sort((left, right) => Date.parse(left.time) - Date.parse(right.time));
  return (
    <div class="inset">
      <ol class="timeline" aria-label="Timeline">
        {steps.map(({ time, state, text, task }) => (
          <li class={toneOf(state)}>
            <div class="toolbar">
              <strong>{labelOf(state)}</strong>
              <span class="prose">
                <Text of={text} />
              </span>
              <Ago time={time} />
            </div>
            <a href={hrefWith({ open: task.task_id })}>
              <Text of={task.instruction.slice(0, 160)} />
            </a>
          </li>
        ))}
      </ol>
    </div>
  );
}

function TaskDrawer({ id }: { id: string }): VNode {
  const live = useLive((bus) => bus.call("get_task", { task_id: id }), [id]);
  return (
    <Dialog drawer title="Task" onClose={() => setParams({ open: undefined })}>
      <Loaded live={live}>{({ task }) => <TaskDetails task={task} />}</Loaded>
    </Dialog>
  );
}

export function Tasks({ params }: PageProps): VNode {
  const input = { state: params.state as TaskState, ticket_id: params.ticket, after: pageStart(params) };
  const live = useLive((bus) => bus.call("list_tasks", input), [input]);
  return (
    <>
      <div class="toolbar">
        <Choice name="state" params={params} label="State" options={TASK_STATES} />
        <Search name="ticket" params={params} label="Ticket, for its timeline" />
      </div>
      <Card>
        <Loaded live={live}>
          {({ tasks, next }) => (
            <>
              {tasks.length === 0 ? (
                <Empty icon="tasks" title={params.state || params.ticket ? "No task fits" : "No tasks"}>
                  Agents hand out work with <code>dispatch</code>.
                </Empty>
              ) : params.ticket ? (
                <Timeline tasks={tasks} />
              ) : (
                <Table
                  label="Tasks"
                  rows={tasks}
                  keyOf={({ task_id }) => task_id}
                  columns={[
                    {
                      title: "State",
                      cell: (task) => <Badge of={task.overdue && task.state === "pending" ? "overdue" : task.state} />,
                    },
                    {
                      title: "Task",
                      class: "fill",
                      cell: (task) => (
                        <a class="row-link" href={hrefWith({ open: task.task_id })}>
                          <Text of={task.instruction.slice(0, 240)} />
                        </a>
                      ),
                    },
                    {
                      title: "Priority",
                      class: "extra",
                      cell: ({ priority }) => priority !== "normal" && <Badge of={priority} />,
                    },
                    { title: "From", class: "extra", cell: ({ dispatcher }) => <Text of={dispatcher} /> },
                    { title: "Worker", class: "extra", cell: ({ worker }) => <Text of={worker} /> },
                    {
                      title: "Attempts",
                      class: "figure extra",
                      cell: (task) => `${task.attempt} of ${task.max_attempts}`,
                    },
                    { title: "Changed", class: "figure", cell: ({ updated }) => <Ago time={updated} /> },
                  ]}
                />
              )}
              <Pager params={params} next={next} />
            </>
          )}
        </Loaded>
      </Card>
      {params.open && <TaskDrawer id={params.open} />}
    </>
  );
}
