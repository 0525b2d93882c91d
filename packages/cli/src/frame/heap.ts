import { getHeapStatistics, setFlagsFromString } from "node:v8";
import { MIB, SECOND } from "@agentbus/protocol";

const LARGE_HEAP_BYTES = 80 * MIB;
const CHECK_MS = SECOND;

/** V8 lets garbage grow to four times the live heap. That is quick while the heap is small, and wasteful once it is not. */
export function limitGarbage(): void {
  setInterval(() => {
    const percent = getHeapStatistics().used_heap_size < LARGE_HEAP_BYTES ? 120 : 25;
    setFlagsFromString(`--heap-growing-percent=${percent}`);
  }, CHECK_MS).unref();
}
