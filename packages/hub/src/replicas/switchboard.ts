import type { Doors } from "@agentbus/core";
import { BusError } from "@agentbus/protocol";
import type { Credential } from "../auth/credential.ts";
import type { OwnerToken } from "../auth/owner.ts";
import type { Service } from "../service.ts";

const noHolder = (): BusError => new BusError("unavailable", "no replica runs the hub at the moment: retry");
const stopping = (): BusError => new BusError("unavailable", "this replica is stopping: retry, to reach another");

/** Leads to whichever replica runs the core. Between two holders it keeps calls waiting, in their order, for a while. */
export class Switchboard implements Service {
  readonly doors: Doors = {
    call: (caller, action, input, signal) =>
      this.#route?.doors.call(caller, action, input, signal) ??
      this.#via((route) => route.doors.call(caller, action, input, signal), signal).catch((error: BusError) =>
        error.toFailure(),
      ),
    listen: (caller, input, signal) => this.#via((route) => route.doors.listen(caller, input, signal), signal),
  };
  #route: Service | undefined;
  /** Set while calls wait for a route. Otherwise those that find none are refused. */
  #waiting: ((route: Service | undefined) => void)[] | undefined;
  #patience: NodeJS.Timeout | undefined;
  #closed = false;

  constructor(private readonly patienceMs: number) {}

  authenticate(authorization: string | undefined): Promise<Credential> {
    return this.#via((route) => route.authenticate(authorization));
  }

  ownerToken(current: string): Promise<OwnerToken> {
    return this.#via((route) => route.ownerToken(current));
  }

  checkReady(): Promise<void> {
    return this.#route?.checkReady() ?? Promise.reject(this.#refusal());
  }

  leadsTo(route: Service): boolean {
    return this.#route === route;
  }

  connect(route: Service): void {
    if (this.#closed) return;
    this.#route = route;
    this.#release();
  }

  /** Does nothing unless this is the current route. */
  disconnect(route: Service): void {
    if (!this.leadsTo(route)) return;
    this.#route = undefined;
    this.#waiting = [];
    this.#patience = setTimeout(() => this.#release(), this.patienceMs);
  }

  close(): void {
    this.#closed = true;
    this.#route = undefined;
    this.#release();
  }

  #release(): void {
    clearTimeout(this.#patience);
    const waiting = this.#waiting ?? [];
    this.#waiting = undefined;
    for (const resume of waiting) resume(this.#route);
  }

  #refusal(): BusError {
    return this.#closed ? stopping() : noHolder();
  }

  #via<T>(work: (route: Service) => Promise<T>, signal?: AbortSignal): Promise<T> {
    if (this.#route) return work(this.#route);
    return new Promise((resolve, reject) => {
      const resume = (route: Service | undefined): void =>
        route && !signal?.aborted ? resolve(work(route)) : reject(this.#refusal());
      if (this.#waiting) this.#waiting.push(resume);
      else resume(undefined);
    });
  }
}
