import { DAY, hashTag, randomTag, SECOND, timeOfId, timeOrderedId } from "@agentbus/protocol";
import { type StateWrite, scanAll } from "@agentbus/storage";
import type { Context } from "../context.ts";
import type { Once } from "./once.ts";
import { headerOf, isMessage } from "./stored-message.ts";

// On a broker a message can reach the log without its marker reaching the state store: the confirmation is lost, or the
// hub dies between the two. Its retry then adds a copy, which must have the same id so that readers can tell. So the id
// of a keyed message ends in a hash of its key and content, and the ids in doubt are kept under that tag. They come from
// commits that fail, and after a crash from the journal behind a checkpoint that commits keep moving. A paused
// replica's messages can come even after that search, so it announces their ids before it appends them.

const PREFIX = "doubt/";
const ANNOUNCED = "doubts-ahead/";
const CHECKPOINT = "doubts-from";
const TAG_LENGTH = 10;
const CROWDED = 100_000;

/** The ids of keyed messages that may be in the log although no marker says so. */
export class Doubts {
  readonly #ids = new Map<string, string>();
  #unsaved: StateWrite[] = [];
  #checkpointTime = 0;
  /** The new ids of the commit in the making. */
  #unannounced = { time: 0, ids: [] as string[] };

  constructor(private readonly context: Context) {}

  async load(): Promise<void> {
    const { storage, clock } = this.context;
    if (storage.commitsAtomically) return;
    for await (const [key, id] of scanAll(storage.state, PREFIX)) this.#ids.set(key.slice(PREFIX.length), id);
    const [from] = await storage.state.get([CHECKPOINT]);
    const tenants = from === undefined ? [] : [...storage.log.mailboxes()].map(({ tenant }) => tenant);
    for (const tenant of new Set(tenants)) {
      for await (const page of storage.log.journal(tenant, Number(from))) {
        for (const { copy, body } of page) if (!copy && isMessage(body)) this.#add(headerOf(body).msg_group);
      }
    }
    const deletions: StateWrite[] = [];
    for await (const [key, ids] of scanAll(storage.state, ANNOUNCED)) {
      for (const id of ids.split(" ")) this.#add(id);
      deletions.push({ key, value: null });
    }
    await this.#save([...deletions, { key: CHECKPOINT, value: String(clock.now()) }]);
  }

  /** The id for a message with this marker: that of an earlier try if there may be one in the log, or else a new one. */
  idFor(once: Once, time: number): string {
    if (this.context.storage.commitsAtomically) return timeOrderedId(time);
    const tag = hashTag(once.key, once.content?.checksum);
    const earlier = this.#ids.get(tag);
    if (earlier !== undefined && timeOfId(earlier) + once.lastsMs > time) return earlier;
    const id = timeOrderedId(time).slice(0, -TAG_LENGTH) + tag;
    // What is left from another time was refused, and had no commit.
    if (this.#unannounced.time !== time) this.#unannounced = { time, ids: [] };
    this.#unannounced.ids.push(id);
    return id;
  }

  /** Call with the keyed messages of a commit that failed. `hopeless` says that it began during a known outage. */
  note(ids: readonly string[], hopeless: boolean): void {
    // A flood into a long outage must not grow this without bound.
    if (this.context.storage.commitsAtomically || (hopeless && this.#ids.size >= CROWDED)) return;
    for (const id of ids) this.#add(id);
    void this.#save();
  }

  /** Call just before the commit at `time`, and add the write to it. State is stored in order, so it vouches for earlier commits. */
  checkpoint(time: number, hasMarkers: boolean): StateWrite | undefined {
    if (this.context.storage.commitsAtomically) return undefined;
    const ids = this.#unannounced.ids.splice(0);
    if (ids.length > 0) {
      this.context.storage.writeAhead?.({ key: ANNOUNCED + randomTag(), value: ids.join(" "), expires: time + DAY });
    }
    // A commit without markers is spared the state store's sync, unless the checkpoint has fallen behind.
    if (!hasMarkers && Math.abs(time - this.#checkpointTime) < SECOND) return undefined;
    this.#checkpointTime = time;
    if (this.#unsaved.length === 0) return { key: CHECKPOINT, value: String(time) };
    void this.#save();
    return undefined;
  }

  forgetOld(): void {
    const cutoff = this.context.clock.now() - DAY;
    for (const [tag, id] of this.#ids) if (timeOfId(id) <= cutoff) this.#ids.delete(tag);
  }

  /** Call once no commit is under way. The next start then has no journal to search. */
  async stop(): Promise<void> {
    if (!this.context.storage.commitsAtomically) await this.#save([{ key: CHECKPOINT, value: null }]);
  }

  #add(id: string): void {
    const tag = id.slice(-TAG_LENGTH);
    if (this.#ids.get(tag) === id) return;
    this.#ids.set(tag, id);
    this.#unsaved.push({ key: PREFIX + tag, value: id, expires: timeOfId(id) + DAY });
  }

  /** Writes past `commit`, where they would wait behind appends. What fails is tried again, and holds the checkpoint. */
  async #save(more: readonly StateWrite[] = []): Promise<void> {
    const writes = this.#unsaved;
    this.#unsaved = [];
    if (writes.length + more.length === 0) return;
    await this.context.storage.state.write([...writes, ...more]).catch(() => {
      this.#unsaved = [...writes, ...this.#unsaved];
    });
  }
}
