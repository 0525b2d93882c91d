import { BusError, hasEnded, parseKeepingRaw, quote, RESERVED_SENDER, splitAddress, Turns } from "@agentbus/protocol";
import { ACTIONS, explainIssues } from "@agentbus/protocol/actions";
import type { z } from "zod";
import type { Letter } from "../dead-letters/dead-letters.ts";
import { type Content, type Header, parseMessage } from "../mail/stored-message.ts";
import type { Parts } from "../parts.ts";
import type { Board, Decide } from "./board.ts";
import { resultText } from "./content.ts";
import type { Dispatch } from "./dispatch.ts";
import { HubMail } from "./hub-mail.ts";
import type { Notice } from "./outbox.ts";
import type { Origin, TaskRecord } from "./record.ts";
import {
  type RemoteMeta,
  type Report,
  type Returned,
  remoteMeta,
  reportNotice,
  returnNotice,
} from "./remote-messages.ts";
import { type Change, cancelled, completed, failed, moved } from "./transitions.ts";

// A task for another hub is two tasks. The one here follows the reports of that hub, and of no other. The one there is
// dispatched by `name@hub` under that hub's policy, and has no dead letter or retry of its own once it has ended.

type Message = Header & Content;

/** A transit hub cannot tell whether it carried any task, so at a start it looks at this many of the newest letters. */
const LETTERS_IN_DOUBT = 1000;

const resultInput = ACTIONS.complete.input.pick({ output: true, logs: true, metrics: true });

const isRefusal = (error: unknown): error is BusError => error instanceof BusError && error.code !== "unavailable";

function metaOf({ meta }: Message): RemoteMeta | undefined {
  return remoteMeta.safeParse(meta && JSON.parse(meta.text)).data;
}

function payloadOf<Schema extends z.ZodType>({ payload }: Message, schema: Schema): z.output<Schema> {
  const input = parseKeepingRaw(payload.text);
  const parsed = schema.safeParse(input);
  if (parsed.success) return parsed.data;
  throw new BusError("invalid_request", explainIssues(schema, input, parsed.error, "parameter").message);
}

function returnOf(message: Message, { reason, detail }: Letter): Returned | undefined {
  const { name, hub } = splitAddress(message.to ?? "");
  const meta = name === RESERVED_SENDER ? metaOf(message) : undefined;
  if (!meta || hub === undefined) return undefined;
  const about = { kind: "task_returned", task_id: meta.task_id, run: meta.run, hub, detail } as const;
  if (meta.kind === "task_request") return { ...about, what: "request", seal: meta.seal };
  const isRefusedResult = meta.kind === "task_report" && meta.state === "done" && reason === "peer_refused";
  return isRefusedResult ? { ...about, what: "result" } : undefined;
}

/** Tasks between hubs. */
export class Remote {
  readonly #mail: HubMail;
  readonly #turns = new Turns();
  #mourning: Promise<void> = Promise.resolve();
  #stopped = false;

  constructor(
    private readonly parts: Parts,
    private readonly board: Board,
    private readonly dispatch: Dispatch,
  ) {
    this.#mail = new HubMail(parts, (tenant, body) => this.#act(tenant, parseMessage(body)));
    parts.context.events.on("dead_letter", ({ tenant, id }) => this.#mourn(parts.deadLetters.of(tenant).get(id), true));
  }

  /** Also takes up what a crash left undone. */
  start(): void {
    const { deadLetters } = this.parts;
    this.#mail.readAll();
    for (const tenant of deadLetters.tenants()) {
      const hasTasksOut = [...this.board.open.of(tenant).values()].some(({ record }) => record.hub);
      const letters = [...deadLetters.of(tenant).values()];
      for (const letter of hasTasksOut ? letters : letters.slice(-LETTERS_IN_DOUBT)) this.#mourn(letter, false);
    }
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    await Promise.all([this.#mail.stop(), this.#mourning]);
  }

  async #act(tenant: string, message: Message): Promise<void> {
    const { name, hub } = splitAddress(message.sender);
    const meta = metaOf(message);
    if (!meta || hub === undefined || (meta.kind === "task_request") === (name === RESERVED_SENDER)) return;
    const origin = { hub, id: meta.task_id, run: meta.run };
    await this.#turns.take(`${tenant} ${origin.id}`, async () => {
      if (meta.kind === "task_request") return this.#takeOn(tenant, origin, message);
      if (meta.kind === "task_returned") return this.#takeBack(tenant, meta);
      if (meta.kind === "task_report") {
        return this.#changeSent(tenant, origin, (record, now) => this.#follow(record, now, meta, message));
      }
      const id = await this.board.store.idOf(tenant, origin);
      if (id === undefined) return;
      await this.board.change({ tenant, id }, (record, now) => {
        return hasEnded(record.state) ? undefined : cancelled(record, now, `cancelled at the hub ${hub}`);
      });
    });
  }

  async #takeOn(tenant: string, origin: Origin, message: Message): Promise<void> {
    try {
      const input = payloadOf(message, ACTIONS.dispatch.input);
      await this.dispatch.fromHub(input, { tenant, agent: message.sender }, origin);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      await this.#reportFailure(
        tenant,
        origin,
        `the hub ${quote(this.parts.context.hubId)} refused it: ${error.message}`,
      );
    }
  }

  #reportFailure(tenant: string, origin: Origin, error: string): Promise<void> {
    return this.#send(reportNotice(tenant, origin, { state: "failed", error }));
  }

  async #send(notice: Notice): Promise<void> {
    const { outbox } = this.board;
    await outbox.run(await outbox.commit([], [{ kind: "send", ...notice }]));
  }

  /** Changes a task of this hub, if this very run of it is out at that hub. */
  async #changeSent(tenant: string, { hub, id, run }: Origin, decide: Decide): Promise<void> {
    const isOut = (record: TaskRecord | undefined): boolean =>
      record?.hub === hub && record.run === run && (record.state === "pending" || record.state === "processing");
    const key = { tenant, id };
    if (!isOut(await this.board.inTurn(key, () => this.board.record(key)))) return;
    await this.board.change(key, (record, now) => (isOut(record) ? decide(record, now) : undefined));
  }

  #follow(before: TaskRecord, now: number, report: Report, message: Message): Change | undefined {
    const { state, error } = report;
    const worker = report.worker && `${report.worker}@${before.hub}`;
    const attempt = (before.earlierAttempts ?? 0) + (report.attempt ?? 0);
    const record = { ...before, worker, attempt };
    if (state === "failed") return failed(record, now, error ?? `it failed at the hub ${before.hub}`, false);
    if (state === "cancelled") return cancelled(record, now, `at the hub ${before.hub}: ${error ?? "cancelled"}`);
    if (state === "held" || (state === before.state && attempt === before.attempt)) return undefined;
    if (state !== "done") return moved(record, now, { state, error, deadline: record.deadline ?? "met" });
    try {
      return completed(record, now, resultText(payloadOf(message, resultInput), this.parts.context.limits));
    } catch (error) {
      if (!isRefusal(error)) throw error;
      return failed(record, now, `its result from the hub ${before.hub} was refused: ${error.message}`, false);
    }
  }

  /** Ends the task whose request or result did not reach the other hub. */
  async #takeBack(tenant: string, { what, hub, task_id: id, run, seal, detail }: Returned): Promise<void> {
    const origin = { hub, id, run };
    if (what === "request") {
      const error = `it did not reach the hub ${quote(hub)}: ${detail}`;
      return this.#changeSent(tenant, origin, (record, now) => {
        return record.seal === seal ? failed(record, now, error, false) : undefined;
      });
    }
    // If the result did arrive, this report comes after it and changes nothing.
    const here = await this.board.store.idOf(tenant, origin);
    if (here === undefined || (await this.board.record({ tenant, id: here }))?.state !== "done") return;
    await this.#reportFailure(tenant, origin, `it was done, but its result was refused: ${detail}`);
  }

  /** Returns to its sender a request or a result that a link could not deliver, if the letter holds one. */
  #mourn(letter: Letter | undefined, isNew: boolean): void {
    if (letter?.mailbox.kind !== "outbox" || letter.msgGroup === undefined) return;
    const { context, deadLetters } = this.parts;
    const { tenant } = letter.mailbox;
    const act = async (): Promise<void> => {
      const [content] = this.#stopped ? [] : await deadLetters.contents([letter]);
      const message = content === undefined ? undefined : parseMessage(content);
      const returned = message && returnOf(message, letter);
      if (!returned || (returned.what === "result" && !isNew)) return;
      const { hub } = splitAddress(message.sender);
      if (hub === undefined) await this.#takeBack(tenant, returned);
      else await this.#send(returnNotice(tenant, hub, returned));
      // The task's own dead letter takes this one's place: a redrive of the request would run what has ended.
      if (returned.what === "request") await deadLetters.discard([letter]);
    };
    this.#mourning = this.#mourning
      .then(act)
      .catch((error) => void context.events.emit("fault", { during: "ending an undelivered task", error }));
  }
}
