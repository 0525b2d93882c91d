import { execFile } from "node:child_process";
import { SECOND } from "@agentbus/protocol";

/** Has Codex start a turn of an idle thread with this text. If it cannot, the next prompt's hook tells of the mail. */
export function queueInCodex(thread: string, message: string, cwd: string): Promise<void> {
  return new Promise((resolve) => {
    const args = ["queue", `--thread=${thread}`, `--message=${message}`];
    execFile("codex", args, { cwd, timeout: 30 * SECOND }, (error) => {
      if (error) process.stderr.write(`agentbus: codex queue failed, so this agent was not woken: ${error.message}\n`);
      resolve();
    }).stdin?.end();
  });
}
