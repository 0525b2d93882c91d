const PARALLEL = 8;

/** Works through `items` a few at a time. After a failure it starts no more, and rejects once the rest have ended. */
export async function fewAtATime<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>): Promise<void> {
  const waiting = [...items].reverse();
  const worker = async (): Promise<void> => {
    try {
      while (waiting.length > 0) await work(waiting.pop() as T);
    } finally {
      waiting.length = 0;
    }
  };
  const outcomes = await Promise.allSettled(Array.from({ length: PARALLEL }, worker));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
