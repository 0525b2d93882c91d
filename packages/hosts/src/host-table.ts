/** The agent hosts whose settings and hooks are known, with what each asks of its user after `connect`. */
export const HOSTS = {
  claude: { title: "Claude Code", step: "approve the agentbus server if it asks" },
  codex: { title: "Codex", step: "trust the project and the hooks when it asks" },
  gemini: { title: "Gemini CLI", step: "trust the folder if it asks" },
} as const;

export type HostName = keyof typeof HOSTS;

export const HOST_NAMES = Object.keys(HOSTS) as HostName[];

export function hostNamed(text: string): HostName | undefined {
  return HOST_NAMES.find((name) => name === text.toLowerCase().replace(/[- ](code|cli)$/, ""));
}
