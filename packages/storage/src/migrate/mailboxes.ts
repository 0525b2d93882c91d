import type { BusLog } from "../bus-log.ts";

const DROPS_AT_ONCE = 100;

export function unreadIn(log: Pick<BusLog, "mailboxes" | "depth">): number {
  let total = 0;
  for (const mailbox of log.mailboxes()) total += log.depth(mailbox);
  return total;
}

export async function dropMailboxes(log: BusLog): Promise<void> {
  const mailboxes = [...log.mailboxes()];
  while (mailboxes.length > 0) await Promise.all(mailboxes.splice(-DROPS_AT_ONCE).map((each) => log.drop(each)));
}
