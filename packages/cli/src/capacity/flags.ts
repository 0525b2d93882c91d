import { MIN_PAYLOAD_BYTES } from "@agentbus/client/load";
import { parseSize } from "@agentbus/protocol";
import { type FlagType, wholeNumber } from "../frame/flags.ts";

const payloadSize: FlagType<number> = {
  expected: `a size of at least ${MIN_PAYLOAD_BYTES} bytes, such as 200 or 16KiB`,
  parse(text) {
    const bytes = wholeNumber.parse(text) ?? parseSize(text) ?? 0;
    return bytes >= MIN_PAYLOAD_BYTES ? bytes : undefined;
  },
};

/** What `bench` and `plan` both ask about the messages. */
export const LOAD_FLAGS = {
  recipients: { value: "K", type: wholeNumber, help: "Recipients of each message (default: 1)" },
  payload: { value: "SIZE", type: payloadSize, help: "The size of each payload (default: 1KiB)" },
} as const;

export const grouped = (count: number): string => Math.round(count).toLocaleString("en-US");
