import { randomTag } from "@agentbus/protocol";
import { onTestFinished } from "vitest";
import { ManualClock } from "../../../../test/support/manual-clock.ts";
import { tempFolder } from "../../../../test/support/temp-folder.ts";
import {
  type Entry,
  joinSite,
  type LogRecord,
  type Mailbox,
  mailbox,
  openStorage,
  type StorageOptions,
  storageSettings,
} from "../../src/index.ts";

/** What a backend gives the suite. */
export interface Subject {
  /** The storage keys of a config that selects it. */
  settings(): object;
  /** False if nothing outlives the process. */
  durable?: boolean;
  /** Puts bytes that are no record at the end of an existing mailbox, as another program might. Storage is closed. */
  writeGarbage?(fixture: Fixture, target: Mailbox, garbage: string): Promise<void>;
  /** Kills the broker, and returns the function that starts it again. */
  killBroker?(): Promise<() => Promise<void>>;
}

export type Fixture = Awaited<ReturnType<typeof openFixture>>;

export const ALL = { limit: 10_000, maxBytes: Number.POSITIVE_INFINITY };

export const direct = (name: string, tenant = "default") => mailbox(tenant, "direct", name);
export const topic = (name: string, tenant = "default") => mailbox(tenant, "topic", name);

export const contentOf = (entry: Entry) => (entry.type === "record" ? JSON.parse(entry.body) : entry.type);

/** What a replica gives beside its storage's options. */
export const asReplica = (options: StorageOptions) => ({ ...options, keyId: `key-of-${options.hubId}`, leaseMs: 5000 });

/** With its state in Redis, storage opens under a lease, which ends with it. */
async function open(options: StorageOptions) {
  if (options.settings.state.url === undefined) return openStorage(options);
  const site = await joinSite(asReplica(options));
  const { lease } = await site.contend("redis");
  if (!lease) throw new Error("the lease is taken");
  const storage = await openStorage({ ...options, lease }).catch((error) =>
    lease.release().then(() => Promise.reject(error)),
  );
  return { ...storage, close: () => storage.close().finally(() => lease.release()) };
}

/** Storage under a hub id of its own, closed when the test ends. */
export async function openFixture(subject: Subject, hubId = `t${randomTag()}`) {
  const clock = new ManualClock();
  const warnings: string[] = [];
  const settings = storageSettings.parse(subject.settings());
  const options = { home: tempFolder(), hubId, settings, clock, warn: (text: string) => void warnings.push(text) };
  const fixture = {
    ...options,
    warnings,
    storage: await open(options),
    get log() {
      return fixture.storage.log;
    },
    record(mailboxes: Mailbox[], value: unknown, more: Partial<LogRecord> = {}): LogRecord {
      const [first] = mailboxes;
      const kind = first?.kind === "direct" || first?.kind === "dead" ? first.kind : "topic";
      const target = kind === "topic" ? "news" : (first?.name ?? "");
      const tenant = first?.tenant ?? "default";
      const body = JSON.stringify(value);
      return { stamp: randomTag(), time: clock.now(), tenant, kind, target, mailboxes, body, ...more };
    },
    /** Appends one record per value, in one commit. */
    append: (mailboxes: Mailbox[], ...values: unknown[]) =>
      fixture.storage.commit({ records: values.map((value) => fixture.record(mailboxes, value)) }),
    values: async (target: Mailbox) => (await fixture.log.read(target, ALL)).map(contentOf),
    /** Acknowledges the first `count` entries. */
    async ack(target: Mailbox, count: number) {
      const entries = await fixture.log.read(target, { ...ALL, limit: count });
      await fixture.log.ack(target, entries.at(-1)?.position);
    },
    async journal(tenant = "default", from = 0) {
      const records: LogRecord[] = [];
      for await (const page of fixture.log.journal(tenant, from)) records.push(...page);
      return records;
    },
    async reopen(whileClosed?: () => Promise<unknown> | undefined) {
      await fixture.storage.close();
      await whileClosed?.();
      fixture.storage = await open(options);
    },
  };
  onTestFinished(() => fixture.storage.close());
  return fixture;
}
