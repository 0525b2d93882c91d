import { type AgentBus, type Endpoint, type Environment, findEndpoint } from "@agentbus/client";
import { clientOf, ensureLocalHub } from "@agentbus/client/bridge";
import { hasRole, mayActAs } from "@agentbus/protocol";
import { savedToken } from "./saved-tokens.ts";

export interface HubChoice {
  home: string;
  /** Without one, the hub on the home. */
  url?: string;
  /** The program and arguments that run `agentbus serve`. */
  serve: readonly string[];
  env: Environment;
}

/** How the bridge reaches its hub. */
export class HubAccess {
  #needs = 0;

  constructor(private readonly choice: HubChoice) {}

  /**
   * Runs work that the agent is waiting for, and so may start the local hub. Work in the background never does: it
   * would undo `agentbus stop`, and race a service manager for the home.
   */
  async needed<Result>(work: () => Promise<Result>): Promise<Result> {
    this.#needs++;
    try {
      return await work();
    } finally {
      this.#needs--;
    }
  }

  readonly find = async (): Promise<Endpoint> => {
    const { home, url, env } = this.choice;
    if (url === undefined && this.#needs > 0) await ensureLocalHub(this.choice);
    // A variable that is meant for another hub must not outrank the token that `connect` saved for this one.
    const token = url === undefined ? undefined : savedToken(home, url);
    return findEndpoint({ home, url, token, env });
  };

  /** A client with the rights of the token that the user gave. */
  get #user(): AgentBus {
    return clientOf(this.find);
  }

  /** Whether the hub has made a token for this name. Only an operator can know, and take another's name. */
  async hasToken(name: string): Promise<boolean> {
    if (!hasRole((await this.#user.call("whoami", {})).roles, "operator")) return false;
    return (await this.#user.call("list_tokens", {})).tokens.some((token) => token.name === name && !token.revoked);
  }

  /** Whether the name is one of those that the token's holder has by default. */
  async isUnderSubject(name: string): Promise<boolean> {
    return name.startsWith(`${(await this.#user.call("whoami", {})).sub}/`);
  }

  /** The name as the token allows it. An agent's token has its names under its subject, or only the subject. */
  async allowedName(name: string): Promise<string> {
    const { sub, roles, agents } = await this.#user.call("whoami", {});
    if (hasRole(roles, "operator")) return name;
    return [name, `${sub}/${name}`].find((each) => mayActAs({ sub, agents }, each)) ?? sub;
  }
}
