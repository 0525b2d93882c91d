import { readFileSync } from "node:fs";

/** Such as `ioredis 6.2.0`. */
export function clientVersion(name: string): string {
  const manifest = readFileSync(new URL(`../../node_modules/${name}/package.json`, import.meta.url), "utf8");
  return `${name} ${JSON.parse(manifest).version}`;
}
