import { BusError, errorMessage, MAX_NESTING, parseEnvelope, parseKeepingRaw, RawJson } from "@agentbus/protocol";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof RawJson);
}

/** The parser measures a value this deep without keeping its text, so it must not be passed on. */
export function whole(json: RawJson): RawJson {
  if (json.depth <= MAX_NESTING) return json;
  throw new BusError("too_large", `the data is nested ${json.depth} levels deep: flatten it`);
}

/** Checks that a text is one JSON value. Its size and depth are the hub's to judge. */
export function rawJson(text: string): RawJson {
  try {
    const { payload } = parseKeepingRaw(`{"payload":${text}}`) as { payload: RawJson };
    // Anything after the first value has been read as further members.
    if (whole(payload).text === text.trim()) return payload;
  } catch (error) {
    if (error instanceof BusError && error.code === "too_large") throw error;
  }
  try {
    JSON.parse(text);
    return new RawJson(text.trim());
  } catch (error) {
    throw new BusError("invalid_request", `the data is malformed JSON: ${errorMessage(error)}`);
  }
}

/** The members of a JSON object, or nothing for any other value. Many serializers write null for one that is not set. */
export function membersOf(json: unknown): JsonObject | undefined {
  if (!(json instanceof RawJson) || !whole(json).text.startsWith("{")) return undefined;
  const members = Object.entries(parseEnvelope(json.text) as JsonObject);
  return Object.fromEntries(members.filter(([, value]) => value !== null));
}

export function stringIn(json: unknown): string | undefined {
  return json instanceof RawJson && json.text.startsWith('"') ? JSON.parse(json.text) : undefined;
}
