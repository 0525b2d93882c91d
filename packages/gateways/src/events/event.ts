import { BusError, parseEnvelope, quote, RawJson, stringify } from "@agentbus/protocol";
import { z } from "zod";
import { isObject, type JsonObject, whole } from "../json.ts";

export type Attributes = Record<string, string | number | boolean | undefined>;

/** A CloudEvent 1.0. Its data stays JSON text. */
export interface CloudEvent {
  readonly attributes: Attributes & { id: string; source: string; type: string };
  readonly data?: RawJson;
  /** The data is bytes, held as a base64 string. */
  readonly binary?: boolean;
}

export const STRUCTURED_TYPE = "application/cloudevents+json";
export const BATCH_TYPE = "application/cloudevents-batch+json";

const DATA_KEY = new Set(["data"]);
const NAME = /^[a-z0-9]+$/;
const TIME = z.iso.datetime({ offset: true });
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/;
const REQUIRED = ["id", "source", "type"];
const STRINGS = new Set([...REQUIRED, "datacontenttype", "dataschema", "subject", "time"]);

export function invalid(message: string): BusError {
  return new BusError("invalid_request", message);
}

const shown = (value: unknown): string => (typeof value === "object" ? "an object or a list" : quote(value));

/** RFC 3339, which unlike zod allows lower case and a leap second. */
const isTime = (text: string): boolean => TIME.safeParse(text.toUpperCase().replace(":59:60", ":59:59")).success;

/** What is wrong with an attribute, if anything. */
export function faultIn(name: string, value: unknown): string | undefined {
  if (!NAME.test(name) || name === "data") return "is not an attribute's name: use lower-case letters and digits";
  if (STRINGS.has(name) && (typeof value !== "string" || value === "")) return `is ${shown(value)}: give some text`;
  if (name === "time" && !isTime(value as string)) return `is ${shown(value)}: write a time like 2030-01-31T17:00:00Z`;
  if (typeof value === "string" || typeof value === "boolean") return undefined;
  if (typeof value === "number" && value === (value | 0)) return undefined;
  return `is ${shown(value)}: an attribute is text, true, false or a 32-bit integer, so put this in the data`;
}

export function checkedAttributes({ specversion, ...given }: JsonObject): CloudEvent["attributes"] {
  if (specversion !== "1.0") {
    const found = specversion === undefined ? "missing" : shown(specversion);
    throw invalid(`the event's specversion is ${found}: send CloudEvents with specversion "1.0"`);
  }
  const attributes: Attributes = {};
  // Sorted, so that a repeat counts as the same event in whatever order it lists them.
  for (const name of Object.keys(given).sort()) {
    if (given[name] === null || given[name] === undefined) continue;
    const fault = faultIn(name, given[name]);
    if (fault) throw invalid(`the event's ${quote(name)} ${fault}`);
    attributes[name] = given[name] as string;
  }
  const missing = REQUIRED.find((name) => attributes[name] === undefined);
  if (missing) throw invalid(`the event has no ${quote(missing)}: every event needs an id, a source and a type`);
  return attributes as CloudEvent["attributes"];
}

/** Parses one event or a batch in the JSON format, for `structuredEvent`. */
export function parseStructured(text: string): unknown {
  return parseEnvelope(text, DATA_KEY);
}

export function structuredEvent(parsed: unknown): CloudEvent {
  if (!isObject(parsed)) throw invalid(`an event is a JSON object: send a list of them as ${BATCH_TYPE}`);
  const { data, data_base64: base64, ...rest } = parsed as JsonObject & { data?: RawJson };
  const attributes = checkedAttributes(rest);
  if (base64 === undefined || base64 === null) return { attributes, data: data && whole(data) };
  if (data && data.text !== "null") throw invalid('the event has both "data" and "data_base64": give one');
  if (typeof base64 !== "string" || !BASE64.test(base64)) {
    throw invalid(`the event's data_base64 is ${shown(base64)}: encode the bytes as base64, on one line`);
  }
  return { attributes, data: new RawJson(`"${base64}"`), binary: true };
}

/** The event in the JSON format. */
export function eventText({ attributes, data, binary }: CloudEvent): string {
  const head = JSON.stringify(attributes).slice(1, -1);
  const tail = data === undefined ? "" : `,"${binary ? "data_base64" : "data"}":${stringify(data)}`;
  return `{"specversion":"1.0",${head}${tail}}`;
}
