/** What a hook tells the bridge, the same for every host. */
export interface HookEvent {
  /** `wait` is answered only when the agent should be woken. */
  kind: "start" | "prompt" | "tool" | "stop" | "end" | "wait";
  session: string;
  cwd?: string;
  prompt?: string;
  /** What the host got from one of the bus's tools. */
  result?: string;
  /** A sub-agent's tool call, which is no time to speak of the main agent's mail. */
  nested?: boolean;
  /** No bridge has this conversation yet, so the one of its folder may take it. */
  adopt?: boolean;
}

export interface HookAnswer {
  /** For the model, beside what it is about to read. */
  context?: string;
  /** For the model, as a reason to start or go on with a turn. */
  urge?: string;
  /** For the user. */
  notice?: string;
}
