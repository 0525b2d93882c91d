import { RemoteAgents } from "./agents/remote-agents.ts";
import { Roster } from "./agents/roster.ts";
import { Audit } from "./audit/audit.ts";
import type { Context } from "./context.ts";
import { Counters } from "./counters.ts";
import { DeadLetters } from "./dead-letters/dead-letters.ts";
import { Redrive } from "./dead-letters/redrive.ts";
import { Leases } from "./leases.ts";
import { Locks } from "./locks/locks.ts";
import { Copies } from "./mail/copies.ts";
import { Deliveries } from "./mail/deliveries.ts";
import { Doubts } from "./mail/doubts.ts";
import { Intake } from "./mail/intake.ts";
import { Journal } from "./mail/journal.ts";
import { Mailboxes } from "./mail/mailboxes.ts";
import { Missed } from "./mail/missed.ts";
import { Volume } from "./mail/volume.ts";
import { Reaper } from "./reaper.ts";
import { Feed } from "./topics/feed.ts";
import { Subscriptions } from "./topics/subscriptions.ts";
import { Waiters } from "./waiters.ts";

/** The pieces that handlers are built from. */
export interface Parts {
  readonly context: Context;
  readonly waiters: Waiters;
  readonly leases: Leases;
  readonly locks: Locks;
  readonly roster: Roster;
  readonly remoteAgents: RemoteAgents;
  readonly subscriptions: Subscriptions;
  readonly feed: Feed;
  readonly deadLetters: DeadLetters;
  readonly mailboxes: Mailboxes;
  readonly deliveries: Deliveries;
  readonly missed: Missed;
  readonly volume: Volume;
  readonly copies: Copies;
  readonly journal: Journal;
  readonly doubts: Doubts;
  readonly intake: Intake;
  readonly redrive: Redrive;
  readonly reaper: Reaper;
  readonly audit: Audit;
  readonly counters: Counters;
}

/** Builds the parts, and their memory from storage. */
export async function loadParts(context: Context): Promise<Parts> {
  const waiters = new Waiters(context);
  const leases = new Leases(context);
  const locks = new Locks(context, leases);
  const roster = new Roster(context, leases);
  const subscriptions = new Subscriptions(context);
  const feed = new Feed(context);
  const deadLetters = new DeadLetters(context);
  const mailboxes = new Mailboxes(context, deadLetters);
  const deliveries = new Deliveries(context, mailboxes, waiters);
  const missed = new Missed(context);
  const volume = new Volume(context);
  const copies = new Copies(context);
  const doubts = new Doubts(context);
  const journal = new Journal(context, mailboxes, copies);
  const base = { context, waiters, leases, locks, roster, subscriptions, feed, deadLetters, mailboxes, deliveries };
  const mail = { ...base, remoteAgents: new RemoteAgents(), missed, volume, copies, journal, doubts };
  await Promise.all(
    [leases, locks, roster, subscriptions, deadLetters, mailboxes, missed, volume, doubts].map((part) => part.load()),
  );
  const watchers = { audit: new Audit(context), counters: new Counters(context) };
  return { ...mail, ...watchers, intake: new Intake(mail), redrive: new Redrive(mail), reaper: new Reaper(context) };
}
