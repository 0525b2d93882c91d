import { MIB } from "@agentbus/protocol";
import type { BusLog, Entry, LogRecord } from "../bus-log.ts";
import type { Mailbox } from "../mailbox.ts";
import { MailboxWalk, type Waiting } from "./mailbox-walk.ts";
import { unreadIn } from "./mailboxes.ts";
import { StampSet } from "./stamp-set.ts";

// The journal is walked in step with every mailbox. A record goes to those of its mailboxes that have it next, and names
// the others as settled. An entry that the journal lacks, or has out of its mailbox's order, goes by itself as a copy.
// Either way a mailbox's entries leave strictly from its head, which keeps their order and leaves none out.

const BATCH_RECORDS = 1000;
const BATCH_BYTES = 2 * MIB;
/**
 * Each mailbox reads ahead by its share of this many entries. That bounds memory, and keeps all of them in about the
 * same part of the log, which a backend then has in its cache.
 */
const LOOKAHEAD = 2000;

export interface MigrationProgress {
  /** The unread entries that the old backend had at the start, over all mailboxes. */
  readonly unread: number;
  /** Those that the new backend has confirmed. */
  moved: number;
  /** Those that the old backend had already lost. */
  lost: number;
  /** The records written to the new journal. */
  records: number;
}

/** Appends all that `source` holds to `target`, whose mailboxes are empty. It leaves `source` as it is. */
export class LogCopy {
  readonly progress: MigrationProgress;
  #batch: LogRecord[] = [];
  #batchBytes = 0;

  constructor(
    private readonly source: BusLog,
    private readonly target: BusLog,
    private readonly onProgress?: (progress: MigrationProgress) => void,
  ) {
    this.progress = { unread: unreadIn(source), moved: 0, lost: 0, records: 0 };
  }

  async run(tenants: Iterable<string>): Promise<void> {
    const mailboxes = new Map(Array.from(tenants, (tenant) => [tenant, [] as Mailbox[]]));
    for (const mailbox of this.source.mailboxes()) {
      if (!mailboxes.get(mailbox.tenant)?.push(mailbox)) mailboxes.set(mailbox.tenant, [mailbox]);
    }
    this.onProgress?.({ ...this.progress });
    for (const [tenant, own] of mailboxes) {
      // The new journal has records already if the hub used it before, or if an earlier run was cut short.
      const journalled = new StampSet();
      try {
        for await (const page of this.target.journal(tenant, 0)) for (const { stamp } of page) journalled.add(stamp);
        await this.#copyTenant(tenant, own, journalled);
      } finally {
        journalled.close();
      }
    }
    await this.#flush();
  }

  async #copyTenant(tenant: string, mailboxes: readonly Mailbox[], journalled: StampSet): Promise<void> {
    const total = mailboxes.reduce((sum, each) => sum + this.source.depth(each), 1);
    const share = (mailbox: Mailbox): number => Math.ceil((LOOKAHEAD * this.source.depth(mailbox)) / total) || 1;
    const walks = new Map(mailboxes.map((each) => [each.key, new MailboxWalk(this.source, each, share(each))]));
    for await (const page of this.source.journal(tenant, 0)) {
      for (const record of page) {
        const [unread, settled]: [Mailbox[], Mailbox[]] = [[], [...(record.settled ?? [])]];
        for (const mailbox of record.mailboxes) {
          const walk = walks.get(mailbox.key);
          (walk && (await this.#advance(walk, record)) ? unread : settled).push(mailbox);
        }
        if (!journalled.has(record.stamp)) await this.#add({ ...record, mailboxes: unread, settled });
        else if (unread.length > 0) await this.#add({ ...record, mailboxes: unread, settled: [], copy: true });
      }
    }
    for (const walk of walks.values()) await this.#copyAlone(walk, () => true);
  }

  /** Steps over the record's entry, if the mailbox has it next once what is older has been copied. */
  async #advance(walk: MailboxWalk, { stamp, time }: LogRecord): Promise<boolean> {
    const blocks = (entry: Waiting): boolean => entry.stamp !== stamp && (entry.type !== "record" || entry.time < time);
    let next = await walk.next();
    if (next && blocks(next)) {
      await this.#copyAlone(walk, blocks);
      next = await walk.next();
    }
    if (next?.stamp !== stamp) return false;
    walk.pass();
    return true;
  }

  async #copyAlone(walk: MailboxWalk, wanted: (entry: Waiting) => boolean): Promise<void> {
    for await (const entry of walk.takeWhile(wanted)) {
      if (entry.type === "gap") this.progress.lost += entry.count;
      else await this.#add(loneRecord(walk.mailbox, entry));
    }
  }

  async #add(record: LogRecord): Promise<void> {
    this.#batch.push(record);
    this.#batchBytes += record.body.length;
    for (const { key } of [...record.mailboxes, ...(record.settled ?? [])]) this.#batchBytes += key.length;
    if (this.#batch.length >= BATCH_RECORDS || this.#batchBytes >= BATCH_BYTES) await this.#flush();
  }

  async #flush(): Promise<void> {
    const records = this.#batch;
    [this.#batch, this.#batchBytes] = [[], 0];
    if (records.length > 0) await this.target.append(records);
    this.progress.records += records.length;
    for (const { mailboxes } of records) this.progress.moved += mailboxes.length;
    this.onProgress?.({ ...this.progress });
  }
}

/** An entry does not say its topic. Undecodable bytes go as a JSON string: still no message, and still a dead letter. */
function loneRecord(mailbox: Mailbox, entry: Exclude<Entry, { type: "gap" }>): LogRecord {
  const { stamp, time } = entry;
  const kind = mailbox.kind === "outbox" ? "topic" : mailbox.kind;
  const target = kind === "topic" ? "" : mailbox.name;
  const body = entry.type === "record" ? entry.body : JSON.stringify(entry.raw);
  return { stamp, time, tenant: mailbox.tenant, kind, target, mailboxes: [mailbox], copy: true, body };
}
