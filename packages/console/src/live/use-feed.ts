import { type BusError, type ListenInput, type Message, SECOND } from "@agentbus/protocol";
import { useEffect, useState } from "preact/hooks";
import { useSession } from "./session.ts";
import { asBusError } from "./use-live.ts";

const SHOWN = 200;
const DRAW_MS = 200;
const RETRY_MS = 2 * SECOND;

interface Feed {
  /** The latest, newest first. */
  messages: Message[];
  seen: number;
  /** Those that the hub left out because this page was too slow. */
  dropped: number;
  listening: boolean;
  error?: BusError;
}

const empty = (): Feed => ({ messages: [], seen: 0, dropped: 0, listening: false });

/** Follows live traffic, and listens again after a break. However fast it comes, it is drawn five times a second. */
export function useFeed(input: ListenInput): Feed {
  const { bus } = useSession();
  const [shown, setShown] = useState(empty);

  useEffect(() => {
    const stop = new AbortController();
    const feed = empty();
    let timer: ReturnType<typeof setTimeout> | undefined;
    const draw = (): void => {
      clearTimeout(timer);
      timer = undefined;
      feed.messages = feed.messages.slice(-SHOWN);
      if (!stop.signal.aborted) setShown({ ...feed, messages: feed.messages.toReversed() });
    };
    async function follow(): Promise<void> {
      try {
        const items = await bus.listen(input, { signal: stop.signal });
        Object.assign(feed, { listening: true, error: undefined });
        draw();
        for await (const item of items) {
          if ("dropped" in item) feed.dropped += item.dropped;
          else {
            feed.seen++;
            // Timers crawl in a hidden tab, so the list is also cut here.
            if (feed.messages.push(item.message) > 2 * SHOWN) feed.messages.splice(0, SHOWN);
          }
          timer ??= setTimeout(draw, DRAW_MS);
        }
      } catch (error) {
        Object.assign(feed, { listening: false, error: asBusError(error) });
        draw();
        if (feed.error?.code === "unavailable") setTimeout(() => stop.signal.aborted || follow(), RETRY_MS);
      }
    }
    draw();
    void follow();
    return () => stop.abort();
  }, [bus, input.topic, input.direct]);

  return shown;
}
