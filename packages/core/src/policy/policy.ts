import { BusError, type Clock, patternCovers, patternsOverlap, quote } from "@agentbus/protocol";
import type { CoreEvents } from "../events.ts";
import { Rates } from "./rates.ts";
import { concerns, type GateRequest, type Rule, SHIPPED_RULES } from "./rules.ts";

/** The first matching rule decides, and no match denies. */
export class Policy {
  #rules: readonly Rule[] = SHIPPED_RULES;
  readonly #rates = new Rates();

  constructor(
    private readonly clock: Clock,
    private readonly events: CoreEvents,
  ) {}

  /** A new array whenever the rules change, so those who cache decisions can tell. */
  get rules(): readonly Rule[] {
    return this.#rules;
  }

  replace(rules: readonly Rule[]): void {
    this.#rules = [...rules];
  }

  /** Whether the request, about one concrete topic or recipient, may go ahead. Spends no rate and tells nobody. */
  allows(request: GateRequest): boolean {
    return (this.#ruleFor(request)?.effect ?? "deny") !== "deny";
  }

  /** Throws unless the request, about one concrete topic or recipient, may go ahead now or once it is approved. */
  check(request: GateRequest): "allow" | "approve" {
    return this.#enforce(request, this.#ruleFor(request));
  }

  /** Throws if no topic that the request's pattern stands for could be allowed. Each is judged again when it is read. */
  checkPattern(request: GateRequest & { topic: string }, { spend = true } = {}): void {
    const rule = this.#rules.find((rule) => {
      if (!concerns(rule, request)) return false;
      const topic = rule.topic ?? ">";
      if (rule.effect !== "deny") return patternsOverlap(topic, request.topic);
      return rule.scope === undefined && patternCovers(topic, request.topic);
    });
    if (spend || !rule || rule.effect === "deny") this.#enforce(request, rule);
  }

  forgetRefilledRates(): void {
    this.#rates.forgetRefilled(this.clock.now());
  }

  #ruleFor(request: GateRequest): Rule | undefined {
    return this.#rules.find(
      (rule) =>
        concerns(rule, request) &&
        (rule.scope === undefined || rule.scope === request.scope) &&
        (rule.topic === undefined || (request.topic !== undefined && patternCovers(rule.topic, request.topic))),
    );
  }

  #enforce(request: GateRequest, rule: Rule | undefined): "allow" | "approve" {
    const { gate, tenant, agent } = request;
    if (!rule || rule.effect === "deny") {
      this.events.emit("denied", request);
      const cause = rule
        ? `rule ${this.#rules.indexOf(rule) + 1} of the policy denies`
        : "no rule of the policy allows";
      const target = quote(request.topic ?? request.to);
      throw new BusError("policy_denied", `${cause} ${gate} by ${quote(agent)} for ${target}: ask the hub's operator`);
    }
    if (!rule.rate) return rule.effect;
    // Keyed by the rule's content, so that a reload does not refill the rules that it leaves as they were.
    const retryAfterMs = this.#rates.spend(`${tenant} ${agent} ${JSON.stringify(rule)}`, rule.rate, this.clock.now());
    if (retryAfterMs === undefined) return rule.effect;
    throw new BusError(
      "rate_limited",
      `${quote(agent)} is over the policy's rate of ${rule.rate.text} for ${gate}: retry in ${retryAfterMs} ms`,
      { retryAfterMs },
    );
  }
}
