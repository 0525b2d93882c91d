import { HOUR, SECOND, Turns } from "@agentbus/protocol";
import type { Handlers } from "../door.ts";
import type { Parts } from "../parts.ts";
import { replay } from "./replay.ts";

export function topicHandlers(parts: Parts): Handlers<"subscribe" | "unsubscribe"> {
  const { context, subscriptions } = parts;
  const replays = new Turns();
  return {
    async subscribe({ topic, replay_recent, wake }, actor) {
      await subscriptions.subscribe(actor, topic, wake);
      if (!replay_recent) return { replayed: 0 };
      const from = context.clock.now() - (replay_recent === true ? HOUR : replay_recent * SECOND);
      return {
        replayed: await replays.take(`${actor.tenant}/${actor.agent}`, () => replay(parts, actor, topic, from)),
      };
    },
    async unsubscribe({ topic }, actor) {
      return { removed: await subscriptions.unsubscribe(actor, topic) };
    },
  };
}
