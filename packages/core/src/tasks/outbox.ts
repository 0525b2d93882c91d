import { BusError, errorMessage, formatTime, RawJson, SECOND, splitAddress, timeOrderedId } from "@agentbus/protocol";
import { isBroker, type Mailbox, mailbox, type StateWrite } from "@agentbus/storage";
import type { Submission } from "../mail/intake.ts";
import { type Content, type Header, messageText } from "../mail/stored-message.ts";
import type { Parts } from "../parts.ts";
import type { TaskKey } from "./store.ts";

// A change of state must never be told without being stored, nor stored without being told. Where the log and the state
// store share a transaction, its messages simply ride in it. Otherwise, and for whatever could be refused, the change is
// stored with a row for each errand, which is then run until it succeeds and deletes that row in its own commit.

export interface Notice {
  readonly tenant: string;
  readonly header: Submission["header"];
  readonly payload: string;
  readonly meta: string;
}

export type Errand =
  | ({ readonly kind: "send" } & Notice)
  | ({ readonly kind: "bury"; readonly detail: string } & Notice)
  | ({ readonly kind: "restart"; readonly letter: string } & TaskKey);

export interface Row {
  readonly key: string;
  readonly errand: Errand;
}

/** Starts a failed task again if `letter` is still its dead letter. It must commit `done` in any case. */
export type Restarter = (task: TaskKey, letter: string, done: StateWrite) => Promise<void>;

const PREFIX = "task-outbox/";
const RETRY_MS = SECOND;
const PAGE = 100;

const contentOf = ({ payload, meta }: Notice): Content => ({ payload: new RawJson(payload), meta: new RawJson(meta) });
const linkOf = ({ header }: Notice): string | undefined => splitAddress(header.to ?? "").hub;

export const rowWrite = ({ key, errand }: Row): StateWrite => ({ key, value: JSON.stringify(errand) });

export class Outbox {
  restarter: Restarter | undefined;
  readonly #sharesTransaction: boolean;
  readonly #underWay = new Set<Promise<unknown>>();
  /** While errands are behind, new ones wait on disk for their turn. */
  #behind = true;
  #added = false;
  #lastTime = 0;
  #catchingUp: Promise<void> | undefined;
  #cancelTimer: (() => void) | undefined;
  #stopped = false;

  constructor(private readonly parts: Pick<Parts, "context" | "intake" | "deadLetters">) {
    this.#sharesTransaction = !isBroker(parts.context.storage.backend);
  }

  /** A message gets its id here, so that a copy made after a crash has the same one. */
  row(errand: Errand): Row {
    const now = this.parts.context.clock.now();
    this.#lastTime = Math.max(this.#lastTime, now);
    const key = PREFIX + timeOrderedId(this.#lastTime);
    return { key, errand: errand.kind === "restart" ? errand : { ...errand, header: stamped(errand.header, now) } };
  }

  /** Stores a change with its errands. Gives the rows to `run`. */
  async commit(stateWrites: StateWrite[], errands: readonly Errand[]): Promise<Row[]> {
    const riders: Notice[] = [];
    const rows: Row[] = [];
    for (const errand of errands) {
      if (this.#sharesTransaction && errand.kind === "send" && !linkOf(errand)) riders.push(errand);
      else rows.push(this.row(errand));
    }
    for (const row of rows) stateWrites.push(rowWrite(row));
    try {
      if (riders.length === 0) await this.parts.context.storage.commit({ stateWrites });
      // The intake puts the messages of one tick in one commit, and refuses none that the hub sends to its own agents.
      else await Promise.all(riders.map((notice, index) => this.#send(notice, index === 0 ? stateWrites : [])));
    } catch (error) {
      if (rows.length > 0) this.#fallBehind();
      throw error;
    }
    return rows;
  }

  /** Tries errands whose rows are stored. What fails is tried again later. */
  async run(rows: readonly Row[]): Promise<void> {
    this.#added = true;
    if (this.#behind) return;
    const running = this.#runAll(rows).catch((error) => this.#fallBehind(error));
    this.#underWay.add(running);
    await running;
    this.#underWay.delete(running);
  }

  /** Resolves once the errands that are being run now are over. */
  async settled(): Promise<void> {
    await Promise.all([this.#catchingUp, ...this.#underWay]);
  }

  async #runAll(rows: readonly Row[]): Promise<void> {
    const outcomes = await Promise.allSettled(rows.map((row) => this.#runOne(row)));
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  }

  #send(notice: Notice, stateWrites: readonly StateWrite[]): Promise<unknown> {
    const { tenant, header } = notice;
    const { payload, meta } = contentOf(notice);
    return this.parts.intake.accept({ tenant, header, payload, meta, stateWrites });
  }

  async #runOne({ key, errand }: Row): Promise<unknown> {
    const done = { key, value: null };
    if (errand.kind === "restart") return this.restarter?.(errand, errand.letter, done);
    const bury = (reason: "task_failed" | "peer_refused", detail: string, from: Mailbox): Promise<void> => {
      const message = messageText(errand.header as Header, contentOf(errand));
      return this.parts.deadLetters.bury(
        errand.tenant,
        [{ reason, detail, mailbox: from, stamp: key, message }],
        [done],
      );
    };
    if (errand.kind === "bury") {
      return bury("task_failed", errand.detail, mailbox(errand.tenant, "direct", errand.header.to ?? ""));
    }
    try {
      return await this.#send(errand, [done]);
    } catch (error) {
      const link = linkOf(errand);
      if (!link || !(error instanceof BusError) || error.code === "unavailable") throw error;
      return bury("peer_refused", errorMessage(error), mailbox(errand.tenant, "outbox", link));
    }
  }

  #fallBehind(error?: unknown): void {
    const { clock, events } = this.parts.context;
    if (error && !this.#behind) events.emit("fault", { during: "publishing task events", error });
    this.#behind = true;
    if (!this.#stopped) this.#cancelTimer ??= clock.after(RETRY_MS, () => void this.catchUp());
  }

  /** Runs the errands that are on disk, in order. */
  catchUp(): Promise<void> {
    this.#cancelTimer?.();
    this.#cancelTimer = undefined;
    this.#catchingUp ??= this.#runStored()
      .catch((error) => this.#fallBehind(error))
      .finally(() => {
        this.#catchingUp = undefined;
      });
    return this.#catchingUp;
  }

  async #runStored(): Promise<void> {
    while (this.#behind && !this.#stopped) {
      await Promise.all(this.#underWay);
      this.#added = false;
      const page = await this.parts.context.storage.state.scan(PREFIX, { limit: PAGE });
      if (page.length === 0 && !this.#added) this.#behind = false;
      else await this.#runAll(page.map(([key, value]) => ({ key, errand: JSON.parse(value) })));
    }
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#cancelTimer?.();
    await this.settled();
  }
}

function stamped(header: Notice["header"], now: number): Header {
  return { ...header, msg_group: header.msg_group ?? timeOrderedId(now), created: formatTime(now) };
}
