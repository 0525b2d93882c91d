// What a site keeps in Redis, and the scripts that change it. Each script is atomic, and gets the four keys in this order:
//
//   HUB:agent_bus:lease         a hash: the holder's token, process, backend and address, and `until`, by Redis's clock
//   HUB:agent_bus:state         a hash of the rows, each as `EXPIRES|VALUE`
//   HUB:agent_bus:state_order   their keys, sorted for scans
//   HUB:agent_bus:state_expiry  the keys that expire, by time
//
// The token is the fence. Time only decides when another replica may replace it, so no clock can let two write. No key
// has a Redis expiry, which the `volatile-*` policies would take as leave to evict it.
import { hubKey } from "../redis/keys.ts";

export type SiteKeys = [lease: string, rows: string, order: string, expiry: string];

export function siteKeys(hubId: string): SiteKeys {
  return ["lease", "state", "state_order", "state_expiry"].map((name) => hubKey(hubId, name)) as SiteKeys;
}

export const FENCED = "FENCED";

const NOW = `
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)`;

const FENCE = `
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return redis.error_reply('${FENCED} by a newer lease') end`;

/** A full Redis lets a script go on once it has written, and a full Redis needs a holder to free its space. */
const EVEN_IF_FULL = `
redis.call('HDEL', KEYS[1], 'nothing')`;

export const SCRIPTS = {
  /** Given token, process, backend and ms. Gives nothing if the lease is now the caller's, else the holder. */
  acquire: `${NOW}
local held = redis.call('HMGET', KEYS[1], 'token', 'process', 'backend', 'address', 'until', 'ms')
local left = (tonumber(held[5]) or 0) - now
if left > 0 and held[2] ~= ARGV[2] then
  -- Redis's clock has gone back.
  if left > tonumber(held[6]) then ${EVEN_IF_FULL} redis.call('HSET', KEYS[1], 'until', now + held[6]) end
  return {held[1], held[3], held[4]}
end
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'token', ARGV[1], 'process', ARGV[2], 'backend', ARGV[3], 'address', '',
  'until', now + ARGV[4], 'ms', ARGV[4])`,

  /** Given token, ms and address. */
  renew: `${FENCE}${NOW}${EVEN_IF_FULL}
redis.call('HSET', KEYS[1], 'until', now + ARGV[2], 'address', ARGV[3])`,

  release: `${FENCE}
redis.call('DEL', KEYS[1])`,

  /** Given token, and then commands, each behind the count of its words. */
  write: `${FENCE}
local at = 2
while at <= #ARGV do
  local last = at + ARGV[at]
  redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end`,

  /** Given the two bounds and a limit. Gives keys and their rows. */
  scan: `
local keys = redis.call('ZRANGEBYLEX', KEYS[3], ARGV[1], ARGV[2], 'LIMIT', 0, ARGV[3])
if #keys == 0 then return {{}, {}} end
return {keys, redis.call('HMGET', KEYS[2], unpack(keys))}`,

  /** Given token, the hub's time and a limit. Gives the number of rows that it deleted. */
  sweep: `${FENCE}
local keys = redis.call('ZRANGEBYSCORE', KEYS[4], '-inf', ARGV[2], 'LIMIT', 0, ARGV[3])
if #keys == 0 then return 0 end
redis.call('HDEL', KEYS[2], unpack(keys))
redis.call('ZREM', KEYS[3], unpack(keys))
return redis.call('ZREM', KEYS[4], unpack(keys))`,
};

export type Script = keyof typeof SCRIPTS;
