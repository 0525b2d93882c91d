import { existsSync, statSync } from "node:fs";
import { basename, dirname, isAbsolute, join, relative, resolve } from "node:path";
import type { ToolArguments } from "@agentbus/client/tools";
import { readIfThere } from "./records.ts";

export interface Project {
  /** The top of the checkout. */
  root: string;
  /** The repository's folder name, which its worktrees share. */
  name: string;
}

export function projectAt(folder: string): Project {
  for (let root = folder; ; root = dirname(root)) {
    const git = join(root, ".git");
    if (existsSync(git)) {
      const link = statSync(git).isFile() ? readIfThere(git) : undefined;
      const main = /^gitdir: (.*)[/\\]\.git[/\\]worktrees[/\\]/.exec(link ?? "")?.[1];
      return { root, name: basename(resolve(root, main ?? "")) };
    }
    if (root === dirname(root)) return { root: folder, name: basename(folder) || "root" };
  }
}

const LOCK_ACTIONS = new Set<unknown>(["lock", "unlock", "list_locks"]);

/** Arguments of `graph_bus` in which locks on files belong to the project, with paths from its top. */
export function withProject({ root, name }: Project, args: ToolArguments): ToolArguments {
  const { action, help, params = {}, ...beside } = args;
  if (!LOCK_ACTIONS.has(action) || typeof params !== "object") return args;
  const input: ToolArguments = { ...beside, ...params };
  if (!Array.isArray(input.paths)) return args;
  const paths = input.paths.map((path) =>
    typeof path === "string" && isAbsolute(path) ? relative(root, path) || "**" : path,
  );
  return { action, help, params: { ...input, paths, project: input.project ?? name } };
}
