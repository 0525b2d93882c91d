import { BusError, errorMessage, parseKeepingRaw, type RawJson } from "@agentbus/protocol";
import { CommandError } from "./exit.ts";

/** No hub can be set to take a larger request. */
const MOST_INPUT_BYTES = 256 * 1024 * 1024;

/** Standard input as UTF-8 text, without a byte-order mark. */
export async function readInput(): Promise<string> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin) {
    bytes += chunk.length;
    if (bytes > MOST_INPUT_BYTES) {
      throw new BusError("too_large", `standard input is over ${MOST_INPUT_BYTES} bytes: send a link to the data`);
    }
    chunks.push(chunk);
  }
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks));
  } catch {
    throw new CommandError("standard input is not UTF-8 text: convert it, or encode binary data with base64", "usage");
  }
}

/** The text of an argument, or standard input for `-` and for none. `ifMissing` is the error when there is no text. */
export async function textOrInput(text: string | undefined, ifMissing: string): Promise<string> {
  if (text !== undefined && text !== "-") return text;
  const input = text === undefined && process.stdin.isTTY ? "" : await readInput();
  if (input === "") throw new CommandError(ifMissing, "usage");
  return input;
}

/** Checks a user's JSON and keeps it as text, so that long integers stay whole. `what` names it in an error. */
export function rawJson(text: string, what: string): RawJson {
  try {
    JSON.parse(text);
  } catch (error) {
    throw new CommandError(`${what} is not JSON: ${errorMessage(error)}`, "usage");
  }
  return (parseKeepingRaw(`{"payload":${text}}`) as { payload: RawJson }).payload;
}
