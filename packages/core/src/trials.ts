import { TRIAL_TENANT, trialOf } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import type { Handlers } from "./door.ts";
import { inboxOf } from "./mail/inbox.ts";
import type { Parts } from "./parts.ts";

const PAGE = 2000;

export function trialHandler({ context, roster, subscriptions, deliveries, missed }: Parts): Handlers<"end_trial"> {
  const { storage } = context;

  async function removeMarkers(tenant: string, trial: string): Promise<void> {
    const stateWrites: StateWrite[] = [];
    for await (const [key] of scanAll(storage.state, `once/${trial}`, { pageSize: PAGE })) {
      if (key.split(" ").at(-1)?.startsWith(`${tenant}/`)) stateWrites.push({ key, value: null });
      if (stateWrites.length === PAGE) await storage.commit({ stateWrites: stateWrites.splice(0) });
    }
    await storage.commit({ stateWrites });
  }

  return {
    async end_trial({ id }, { tenant }) {
      await deliveries.settled();
      const members = roster.list(tenant).flatMap(({ agent_id: agent, presence }) => {
        const trial = trialOf(agent);
        return trial ? [{ tenant, agent, trial, presence }] : [];
      });
      // A trial with nobody online was killed before it could end itself.
      const live = new Set(members.filter(({ presence }) => presence === "online").map(({ trial }) => trial));
      const ended = members.filter(({ trial }) => trial === id || !live.has(trial));
      const removals = ended.flatMap((agent) => {
        const { direct, topic } = inboxOf(agent);
        const stateWrites = [...roster.forget(agent), ...subscriptions.forget(agent), missed.forget(topic)];
        return [storage.commit({ stateWrites }), deliveries.drop(direct), deliveries.drop(topic)];
      });
      await Promise.all(removals);
      for (const trial of new Set([id, ...ended.map(({ trial }) => trial)])) await removeMarkers(tenant, trial);
      const clearsJournal = tenant === TRIAL_TENANT && storage.log.forget !== undefined;
      if (clearsJournal) await storage.log.forget?.(tenant);
      return { agents: ended.length, journal_cleared: clearsJournal };
    },
  };
}
