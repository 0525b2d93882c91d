import { isUtf8 } from "node:buffer";
import { BusError, RawJson } from "@agentbus/protocol";
import { type JsonObject, rawJson } from "../json.ts";
import { type CloudEvent, checkedAttributes, invalid } from "./event.ts";

// The binary mode, which HTTP and NATS share: attributes are `ce-` headers, and the body is the data.

/** By lower-case name. */
export type Headers = Readonly<Record<string, string | string[] | undefined>>;

const utf8 = new TextDecoder();

export function mediaType(contentType: Headers[string] = ""): string {
  return (String(contentType).split(";", 1)[0] as string).trim().toLowerCase();
}

export function textOf(body: Uint8Array): string {
  if (isUtf8(body)) return utf8.decode(body);
  throw invalid("the JSON is not UTF-8 text: send it as UTF-8, uncompressed");
}

/** Percent-encodes all that could end a header or be trimmed from it. */
export function encodeHeader(text: string): string {
  return text.replace(/[^!#$&-~]+/g, (run) => Buffer.from(run).toString("hex").toUpperCase().replace(/../g, "%$&"));
}

/** Some SDKs do not encode, so a percent sign that begins no character stands for itself. */
export function decodeHeader(value: string): string {
  const unquoted = /^".*"$/.test(value) ? value.slice(1, -1).replace(/\\(.)/g, "$1") : value;
  return unquoted.replace(/(?:%[0-9a-f]{2})+/gi, (run) => {
    const bytes = Buffer.from(run.replaceAll("%", ""), "hex");
    return isUtf8(bytes) ? bytes.toString() : run;
  });
}

function dataOf(body: Uint8Array, contentType: string | undefined): Pick<CloudEvent, "data" | "binary"> {
  if (body.length === 0) return {};
  const type = mediaType(contentType);
  if (/[/+]json$/.test(type)) return { data: rawJson(textOf(body)) };
  const isText = (type === "" || /^text\/|[/+](xml|yaml)$/.test(type)) && isUtf8(body);
  if (!isText) return { data: new RawJson(`"${Buffer.from(body).toString("base64")}"`), binary: true };
  const text = utf8.decode(body);
  try {
    if (type === "") return { data: rawJson(text) };
  } catch (error) {
    if (error instanceof BusError && error.code === "too_large") throw error;
  }
  return { data: new RawJson(JSON.stringify(text)) };
}

/** `defaults` stand in for headers that are absent. */
export function binaryEvent(headers: Headers, body: Uint8Array, defaults: JsonObject = {}): CloudEvent {
  const given = Object.entries(headers).flatMap(([name, value]) =>
    name.startsWith("ce-") ? [[name.slice(3), decodeHeader(String(value))]] : [],
  );
  // `curl -d` calls everything a form, so that says nothing about the data.
  const stated = mediaType(headers["content-type"]);
  const isStated = stated !== "" && stated !== "application/x-www-form-urlencoded";
  const datacontenttype = isStated ? String(headers["content-type"]) : undefined;
  const attributes = checkedAttributes({ ...defaults, ...Object.fromEntries(given), datacontenttype });
  return { attributes, ...dataOf(body, datacontenttype) };
}
