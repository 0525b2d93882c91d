export const MAILBOX_KINDS = ["direct", "topic", "outbox", "dead"] as const;

export type MailboxKind = (typeof MAILBOX_KINDS)[number];

/** A first-in-first-out queue. It exists from its first append until it is dropped. */
export interface Mailbox {
  readonly tenant: string;
  readonly kind: MailboxKind;
  readonly name: string;
  /** The three parts as one text, for maps and stored keys. */
  readonly key: string;
}

export function mailbox(tenant: string, kind: MailboxKind, name: string): Mailbox {
  // A template would leave its pieces in memory beside the text.
  return { tenant, kind, name, key: [tenant, kind, name].join("/") };
}

/** The mailbox with this `key`. Only its name can hold a slash. */
export function mailboxOfKey(key: string): Mailbox {
  const [tenant = "", kind, ...name] = key.split("/");
  return mailbox(tenant, kind as MailboxKind, name.join("/"));
}

/** A tenant's one mailbox of dead letters. */
export function deadMailbox(tenant: string): Mailbox {
  return mailbox(tenant, "dead", "letters");
}
