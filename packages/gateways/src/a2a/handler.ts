import type {
  Task as A2aTask,
  CancelTaskRequest,
  GetTaskRequest,
  ListTasksRequest,
  ListTasksResponse,
  SendMessageRequest,
  StreamResponse,
  SubscribeToTaskRequest,
} from "@a2a-js/sdk";
import {
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
} from "@a2a-js/sdk/errors";
import type { A2ARequestHandler } from "@a2a-js/sdk/server";
import type { AgentBus } from "@agentbus/client";
import {
  type ActionName,
  BusError,
  hasEnded,
  type Input,
  isTimeOrderedId,
  MINUTE,
  type Output,
  quote,
  type Task,
} from "@agentbus/protocol";
import { dispatchOf } from "./dispatch.ts";
import { artifactsOf, busStateOf, stateOf, statusOf, viewOf } from "./task-view.ts";

const PAGE = { usual: 50, most: 100 };

const noSuchTask = (id: string): Error =>
  new TaskNotFoundError(`you have no task ${quote(id)}: pass the id of one that you sent`);

async function noPush(): Promise<never> {
  throw new PushNotificationNotSupportedError("this hub sends no push notifications: use SubscribeToTask or GetTask");
}

async function noCard(): Promise<never> {
  throw new UnsupportedOperationError("this hub has only its public card: read /.well-known/agent-card.json");
}

/** One A2A request, answered from the hub's tasks. It keeps nothing, and shows only what `agent` dispatched. */
export class TaskRequests implements A2ARequestHandler {
  /** The hub's refusal, if that is what ended the request. The SDK would report it as an internal error. */
  refusal: BusError | undefined;

  readonly getAgentCard = noCard;
  readonly getAuthenticatedExtendedAgentCard = noCard;
  readonly createTaskPushNotificationConfig = noPush;
  readonly getTaskPushNotificationConfig = noPush;
  readonly listTaskPushNotificationConfigs = noPush;
  readonly deleteTaskPushNotificationConfig = noPush;

  constructor(
    private readonly bus: AgentBus,
    private readonly agent: string,
    private readonly signal: AbortSignal,
  ) {}

  async #call<Name extends ActionName>(action: Name, input: Input<Name>): Promise<Output<Name>> {
    try {
      return await this.bus.call(action, input, { signal: this.signal });
    } catch (error) {
      if (!(error instanceof BusError)) throw error;
      if (error.code === "not_found" && "task_id" in input) throw noSuchTask(input.task_id as string);
      if (error.code === "conflict" && action === "cancel_task") throw new TaskNotCancelableError(error.message);
      if (error.code === "conflict" && action === "dispatch") {
        throw new RequestMalformedError("this messageId was already used for other content: give each message its own");
      }
      if (error.code === "invalid_request") throw new RequestMalformedError(error.message);
      this.refusal = error;
      throw error;
    }
  }

  async #own(id: string, tenant: string): Promise<Task> {
    if (!isTimeOrderedId(id)) throw noSuchTask(id);
    const { task } = await this.#call("get_task", { task_id: id, tenant: tenant || undefined });
    if (task.dispatcher !== this.agent) throw noSuchTask(id);
    return task;
  }

  async #dispatch(request: SendMessageRequest): Promise<Task> {
    const { message, configuration, tenant } = request;
    if (configuration?.taskPushNotificationConfig) await noPush();
    if (message?.taskId) {
      await this.#own(message.taskId, tenant);
      throw new UnsupportedOperationError("a task takes no further message: leave out taskId, and keep the contextId");
    }
    let input: Input<"dispatch">;
    try {
      input = dispatchOf(request);
    } catch (error) {
      if (error instanceof BusError) this.refusal = error;
      throw error;
    }
    // A child shows its parent's ticket and trace.
    if (typeof input.parent === "string") await this.#own(input.parent, tenant);
    return (await this.#call("dispatch", { tenant: tenant || undefined, ...input })).task;
  }

  /** The task after each change of its state or note, until it has ended. */
  async *#changes(first: Task, tenant: string): AsyncGenerator<Task> {
    for (let task = first; !hasEnded(task.state); ) {
      const { task_id, state, note } = task;
      const input = { task_id, tenant: tenant || undefined, wait_ms: MINUTE, seen: { state, note } };
      ({ task } = await this.#call("get_task", input));
      if (task.state !== state || task.note !== note) yield task;
    }
  }

  async *#stream(first: Task, tenant: string, historyLength?: number): AsyncGenerator<StreamResponse, void, undefined> {
    yield { payload: { $case: "task", value: viewOf(first, historyLength) } };
    const about = { taskId: first.task_id, contextId: first.ticket_id, metadata: undefined };
    for await (const task of this.#changes(first, tenant)) {
      for (const artifact of artifactsOf(task)) {
        yield { payload: { $case: "artifactUpdate", value: { ...about, artifact, append: false, lastChunk: true } } };
      }
      yield { payload: { $case: "statusUpdate", value: { ...about, status: statusOf(task) } } };
    }
  }

  async sendMessage(request: SendMessageRequest): Promise<A2aTask> {
    const { configuration, tenant } = request;
    let task = await this.#dispatch(request);
    if (!configuration?.returnImmediately) for await (task of this.#changes(task, tenant));
    return viewOf(task, configuration?.historyLength);
  }

  async *sendMessageStream(request: SendMessageRequest): AsyncGenerator<StreamResponse, void, undefined> {
    yield* this.#stream(await this.#dispatch(request), request.tenant, request.configuration?.historyLength);
  }

  async *resubscribe({ id, tenant }: SubscribeToTaskRequest): AsyncGenerator<StreamResponse, void, undefined> {
    const task = await this.#own(id, tenant);
    if (hasEnded(task.state)) throw new UnsupportedOperationError(`the task ${quote(id)} has ended: use GetTask`);
    yield* this.#stream(task, tenant);
  }

  async getTask({ id, tenant, historyLength }: GetTaskRequest): Promise<A2aTask> {
    return viewOf(await this.#own(id, tenant), historyLength);
  }

  async cancelTask({ id, tenant }: CancelTaskRequest): Promise<A2aTask> {
    await this.#own(id, tenant);
    return viewOf((await this.#call("cancel_task", { task_id: id, tenant: tenant || undefined })).task, undefined);
  }

  async listTasks(request: ListTasksRequest): Promise<ListTasksResponse> {
    const { tenant, contextId, status, pageSize = PAGE.usual, pageToken, statusTimestampAfter: after } = request;
    if (!(pageSize >= 1 && pageSize <= PAGE.most)) {
      throw new RequestMalformedError(`pageSize is ${pageSize}: give 1 to ${PAGE.most}`);
    }
    const since = after ? Date.parse(after) : 0;
    if (Number.isNaN(since)) {
      throw new RequestMalformedError(`statusTimestampAfter is ${quote(after)}: write one like 2030-01-31T17:00:00Z`);
    }
    if (status < 0) throw new RequestMalformedError("status is not a task state: write one like TASK_STATE_WORKING");
    const page = await this.#call("list_tasks", {
      tenant: tenant || undefined,
      dispatcher: this.agent,
      ticket_id: contextId || undefined,
      state: busStateOf(status),
      after: pageToken || undefined,
      limit: pageSize,
    });
    const tasks = page.tasks
      .filter((task) => (!status || stateOf(task) === status) && Date.parse(task.updated) >= since)
      .map((task) => viewOf(request.includeArtifacts ? task : { ...task, result: undefined }, request.historyLength));
    return { tasks, nextPageToken: page.next ?? "", pageSize, totalSize: tasks.length };
  }
}
