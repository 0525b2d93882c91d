import { ByteCache } from "../broker/byte-cache.ts";
import type { Partition } from "./partition.ts";

interface Page<Value> {
  readonly values: (Value | undefined)[];
  bytes: number;
}

// Records come in runs, and keeping them by the page spares the cache most of its bookkeeping.
const PAGE_RECORDS = 16;
const RECORD_OVERHEAD_BYTES = 150;

const pageKey = ({ role, index, epoch }: Partition, offset: number): string =>
  `${role} ${index} ${epoch} ${Math.floor(offset / PAGE_RECORDS)}`;

/** Records by offset, each held once however many mailboxes read it, within one size for the whole log. */
export class RecordCache<Value extends { readonly offset: number; readonly bytes: number }> {
  readonly #pages: ByteCache<string, Page<Value>>;

  constructor(maxBytes: number) {
    this.#pages = new ByteCache(maxBytes);
  }

  get(partition: Partition, offset: number): Value | undefined {
    return this.#pages.get(pageKey(partition, offset))?.values[offset % PAGE_RECORDS];
  }

  /** `values` are in the order of their offsets. */
  put(partition: Partition, values: readonly Value[]): void {
    for (let next = 0; next < values.length; ) {
      const { offset } = values[next] as Value;
      const key = pageKey(partition, offset);
      const first = offset - (offset % PAGE_RECORDS);
      const page = this.#pages.get(key) ?? { values: new Array(PAGE_RECORDS), bytes: 0 };
      for (let value = values[next]; value && value.offset < first + PAGE_RECORDS; value = values[++next]) {
        if (!page.values[value.offset - first]) page.bytes += value.bytes + RECORD_OVERHEAD_BYTES;
        page.values[value.offset - first] = value;
      }
      this.#pages.set(key, page, page.bytes);
    }
  }
}
