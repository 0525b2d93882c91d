import { join } from "node:path";
import { type HostProcess, hostProcess, runFolder } from "./processes.ts";
import { fileName, readRecord, writeRecord } from "./records.ts";

/** What is kept of a conversation, under the host's id for it, so that it has its name again when it is resumed. */
export interface Conversation {
  name: string;
  /** The user set the name before it began. */
  given?: boolean;
  /** The model asked for the name. */
  chosen?: boolean;
  /** It has used the bus under this name, so no tool call can change that. */
  fixed?: boolean;
}

interface Current extends HostProcess {
  session: string;
}

export const conversationsFolder = (home: string): string => join(home, "hosts", "conversations");

const pathOf = (home: string, session: string): string => join(conversationsFolder(home), fileName(session));
const currentPath = (home: string, { pid }: HostProcess): string => join(runFolder(home, pid), "current.json");

export function readConversation(home: string, session: string): Conversation | undefined {
  return readRecord(pathOf(home, session));
}

export function writeConversation(home: string, session: string, conversation: Conversation): void {
  writeRecord(pathOf(home, session), conversation);
}

/** The conversation that last started in this host process. */
export function currentSession(home: string, host: HostProcess): string | undefined {
  const current = readRecord<Current>(currentPath(home, host));
  return current?.started === host.started ? current.session : undefined;
}

/** Run by the hook at the start of a conversation, when the bridge may not be up yet. */
export function noteStart(home: string, session: string, source: string | undefined): void {
  const host = hostProcess();
  const previous = source === "clear" || source === "compact" ? currentSession(home, host) : undefined;
  // Some hosts keep the user's variables from an MCP server, but not from a hook.
  const name = process.env.AGENT_BUS_AGENT?.trim();
  const carried = previous === undefined ? undefined : readConversation(home, previous);
  const conversation = carried ?? (name ? { name, given: true } : undefined);
  if (conversation) writeConversation(home, session, conversation);
  writeRecord(currentPath(home, host), { ...host, session });
}
