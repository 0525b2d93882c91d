import { DEFAULT_RETENTION } from "@agentbus/core";
import {
  DEFAULT_LIMITS,
  GIB,
  hubId,
  isLoopback,
  MAX_NESTING,
  MAX_RECEIVE,
  MIB,
  MIN_NESTING,
  parseSize,
  quote,
} from "@agentbus/protocol";
import { fields } from "@agentbus/protocol/actions";
import { storageSettings } from "@agentbus/storage";
import { z } from "zod";
import { peersSettings } from "../federation/settings.ts";
import { natsBridgeSettings } from "../gateways/settings.ts";
import { replicaSettings } from "../replicas/settings.ts";

/** A whole number, which the environment and a quoted YAML value give as text. */
function wholeNumber(least: number, most: number, isSize = false) {
  return z.preprocess((value, context) => {
    if (typeof value !== "string") return value;
    if (/^\s*\d[\d_]*\s*$/.test(value)) return Number(value.replaceAll("_", ""));
    if (!isSize) return value;
    const bytes = parseSize(value);
    const message = `${quote(value)} is not a size: write a number and a unit, such as 512 KiB or 2 GB`;
    if (bytes === undefined) context.issues.push({ code: "custom", message, input: value });
    return bytes ?? value;
  }, z.int().min(least).max(most));
}

const LEAST: Record<string, number> = { nesting: MIN_NESTING, disk_reserve_bytes: 0 };
const MOST: Record<string, number> = {
  nesting: MAX_NESTING,
  receive_messages: MAX_RECEIVE.messages,
  receive_bytes: MAX_RECEIVE.bytes,
  payload_bytes: MAX_RECEIVE.bytes,
  request_bytes: 256 * MIB,
  wait_ms: 2 * GIB - 1,
};

/** An object schema with an optional key for each of `defaults`. */
function settingsLike<Defaults extends Record<string, number>>(
  defaults: Defaults,
  schemaOf: (key: string) => z.ZodType<number>,
): z.ZodType<Defaults, unknown> {
  const shape = Object.fromEntries(Object.entries(defaults).map(([key, value]) => [key, schemaOf(key).default(value)]));
  return z.strictObject(shape).prefault({}) as z.ZodType as z.ZodType<Defaults, unknown>;
}

const limits = settingsLike(DEFAULT_LIMITS, (key) => {
  const least = LEAST[key] ?? 1;
  return wholeNumber(least, MOST[key] ?? Number.MAX_SAFE_INTEGER, key.includes("bytes"));
});

const httpUrl = fields.checkedString((text) => {
  if (/^https?:\/\//i.test(text.trim()) && URL.canParse(text)) return new URL(text).href.replace(/\/$/, "");
  throw new Error(`${quote(text)} is not a URL: write one like https://hub.example.org:7600`);
});

const issuer = z.strictObject({
  issuer: z.string(),
  audience: z.string(),
  jwks_url: z
    .string()
    .refine((text) => URL.canParse(text) && (/^https:/i.test(text) || isLoopback(new URL(text).hostname)), {
      error: "keys fetched in the clear could be anyone's: give an https:// URL",
    }),
});

const hostName = z
  .string()
  .trim()
  .toLowerCase()
  .min(1)
  .regex(/^[^/,\s]*$/, {
    error: "write a host's name alone, such as bus.example.org",
  });

export const configSchema = z.strictObject({
  hub_id: fields.checkedString((text) => hubId(text.trim().toLowerCase())).optional(),
  host: hostName.default("127.0.0.1"),
  port: wholeNumber(0, 65_535).default(7600),
  public_url: httpUrl.optional(),
  allowed_hosts: z.array(hostName).default([]),
  tls: z.strictObject({ cert: z.string(), key: z.string() }).optional(),
  policy: z.string().optional(),
  issuers: z.array(issuer).default([]),
  peers: peersSettings.default([]),
  zones: z
    .array(
      z
        .string()
        .trim()
        .regex(/^[^\s.*>]+$/, "a zone is one topic segment: write it without dots or spaces"),
    )
    .default([]),
  nats_bridge: natsBridgeSettings.optional(),
  log_level: fields.keyword(["debug", "info", "warn", "error", "silent"]).default("info"),
  limits,
  retention: settingsLike(DEFAULT_RETENTION, () => fields.durationSetting),
  replicas: replicaSettings(wholeNumber(0, 65_535)).prefault({}),
  ...storageSettings.shape,
});

export type Settings = z.output<typeof configSchema>;
