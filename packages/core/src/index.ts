export { type Actor, type Caller, requireRole } from "./caller.ts";
export { type Context, DEFAULT_RETENTION, type Retention } from "./context.ts";
export { type Core, type Extension, startCore } from "./core.ts";
export { actionNamed, type Doors, failureOf, type Handlers } from "./door.ts";
export type { CoreEventMap, CoreEvents } from "./events.ts";
export type { Parts } from "./parts.ts";
export { Policy } from "./policy/policy.ts";
export { policyFile, type Rule, SHIPPED_RULES } from "./policy/rules.ts";
