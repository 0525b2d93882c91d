import { hasEnded } from "@agentbus/protocol";
import { type StateStore, type StateWrite, scanAll } from "@agentbus/storage";
import { type Origin, shaped, type TaskRecord, type WholeTask } from "./record.ts";

// A task is a small record, under one prefix while it is open and another once it has ended, so that a start reads only
// the open ones. Its body and result are rows of their own, written once.

const OPEN = "task-open/";
const ENDED = "task-ended/";
const DIGITS = "0123456789abcdefghijklmnopqrstuv";

export interface TaskKey {
  readonly tenant: string;
  readonly id: string;
}

export type Grouping = "ticket" | "trace";

/** Scans only go forwards, so ids are turned over to put the newest first. */
function newestFirst(id: string): string {
  let turned = "";
  for (const digit of id) turned += DIGITS[31 - DIGITS.indexOf(digit)];
  return turned;
}

const openKey = ({ tenant, id }: TaskKey): string => `${OPEN}${tenant}/${id}`;
const endedKey = ({ tenant, id }: TaskKey): string => `${ENDED}${tenant}/${newestFirst(id)}`;
const bodyKey = ({ tenant, id }: TaskKey): string => `task-body/${tenant}/${id}`;
const resultKey = ({ tenant, id }: TaskKey): string => `task-result/${tenant}/${id}`;
const originKey = (tenant: string, { hub, id, run }: Origin): string => `task-origin/${tenant}/${hub}/${id}/${run}`;

const groupPrefix = (tenant: string, grouping: Grouping, name: string): string =>
  `task-${grouping}/${tenant}/${JSON.stringify(name)}`;

/** The rows that lead to a task, each of which holds its id. */
function indexKeys({ tenant, id, ticket, trace, origin }: TaskRecord): string[] {
  const keys: string[] = [];
  if (ticket !== undefined) keys.push(groupPrefix(tenant, "ticket", ticket) + newestFirst(id));
  if (trace !== undefined) keys.push(groupPrefix(tenant, "trace", trace) + newestFirst(id));
  if (origin) keys.push(originKey(tenant, origin));
  return keys;
}

const recordKey = (record: TaskRecord): string => (hasEnded(record.state) ? endedKey(record) : openKey(record));

/** The writes that store a task that is new, or was `before`. */
export function taskWrites(before: TaskRecord | undefined, { record, body, result }: WholeTask): StateWrite[] {
  const writes: StateWrite[] = [{ key: recordKey(record), value: JSON.stringify(record) }];
  if (!before) {
    writes.push({ key: bodyKey(record), value: body });
    for (const key of indexKeys(record)) writes.push({ key, value: record.id });
  } else if (hasEnded(before.state) !== hasEnded(record.state)) writes.push({ key: recordKey(before), value: null });
  if (result !== undefined) writes.push({ key: resultKey(record), value: result });
  return writes;
}

export function taskRemoval(record: TaskRecord): StateWrite[] {
  const keys = [recordKey(record), bodyKey(record), resultKey(record), ...indexKeys(record)];
  return keys.map((key) => ({ key, value: null }));
}

/** Reads tasks from the state store. */
export class TaskStore {
  constructor(private readonly state: StateStore) {}

  async *open(): AsyncGenerator<TaskRecord> {
    for await (const [, value] of scanAll(this.state, OPEN)) yield shaped(JSON.parse(value));
  }

  async record(key: TaskKey): Promise<TaskRecord | undefined> {
    const [open, ended] = await this.state.get([openKey(key), endedKey(key)]);
    const stored = open ?? ended;
    return stored === undefined ? undefined : JSON.parse(stored);
  }

  /** Nothing for a task that was purged meanwhile. */
  async whole(record: TaskRecord): Promise<WholeTask | undefined> {
    const keys = record.state === "done" ? [bodyKey(record), resultKey(record)] : [bodyKey(record)];
    const [body, result] = await this.state.get(keys);
    return body === undefined ? undefined : { record, body, result };
  }

  /** The id here of a task that another hub sent. */
  async idOf(tenant: string, origin: Origin): Promise<string | undefined> {
    return (await this.state.get([originKey(tenant, origin)]))[0];
  }

  #newestFirst(prefix: string, before: string | undefined): AsyncGenerator<[string, string]> {
    return scanAll(this.state, prefix, { after: before && prefix + newestFirst(before) });
  }

  /** A tenant's ended tasks with ids below `before`, newest first. */
  async *ended(tenant: string, before: string | undefined): AsyncGenerator<TaskRecord> {
    for await (const [, value] of this.#newestFirst(`${ENDED}${tenant}/`, before)) yield JSON.parse(value);
  }

  /** The ids below `before` of the tasks that were given this ticket or trace, newest first. */
  async *grouped(tenant: string, grouping: Grouping, name: string, before: string | undefined): AsyncGenerator<string> {
    for await (const [, id] of this.#newestFirst(groupPrefix(tenant, grouping, name), before)) yield id;
  }

  async *tenantsWithEnded(): AsyncGenerator<string> {
    for (let after: string | undefined; ; ) {
      const [row] = await this.state.scan(ENDED, { after, limit: 1 });
      if (!row) return;
      const { tenant }: TaskRecord = JSON.parse(row[1]);
      yield tenant;
      after = `${ENDED}${tenant}/~`;
    }
  }
}
