export const HOST_NAMES = ["claude", "codex", "gemini"] as const;

export type HostName = (typeof HOST_NAMES)[number];
