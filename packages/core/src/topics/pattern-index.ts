import { segmentsOf } from "@agentbus/protocol";
import { getOrAdd } from "../get-or-add.ts";

interface Node<Value> {
  /** The segments that lead here from the parent. A node for each would make one long pattern take 55 KB. */
  run: string[];
  /** By the first segment of their runs. */
  readonly children: Map<string, Node<Value>>;
  readonly values: Set<Value>;
}

const newNode = <Value>(run: string[]): Node<Value> => ({ run, children: new Map(), values: new Set() });

/** Puts a new node between `parent` and `child`, after `length` segments of the child's run. */
function fork<Value>(parent: Node<Value>, child: Node<Value>, length: number): Node<Value> {
  const between = newNode<Value>(child.run.slice(0, length));
  child.run = child.run.slice(length);
  between.children.set(child.run[0] as string, child);
  parent.children.set(between.run[0] as string, between);
  return between;
}

/** Values filed under topic patterns. Matching a topic takes no longer for the patterns that do not fit it. */
export class PatternIndex<Value> {
  readonly #root = newNode<Value>([]);

  get isEmpty(): boolean {
    return this.#root.children.size === 0;
  }

  add(pattern: string, value: Value): void {
    const segments = pattern.split(".");
    let node = this.#root;
    for (let depth = 0; depth < segments.length; depth += node.run.length) {
      const child = getOrAdd(node.children, segments[depth] as string, () => newNode<Value>(segments.slice(depth)));
      const differs = child.run.findIndex((segment, index) => segment !== segments[depth + index]);
      node = differs < 0 ? child : fork(node, child, differs);
    }
    node.values.add(value);
  }

  delete(pattern: string, value: Value): void {
    const remove = (node: Node<Value>, segments: string[]): void => {
      const [first] = segments;
      if (first === undefined) return void node.values.delete(value);
      const child = node.children.get(first);
      if (!child?.run.every((segment, index) => segment === segments[index])) return;
      remove(child, segments.slice(child.run.length));
      if (child.values.size > 0 || child.children.size > 1) return;
      const [only] = child.children.values();
      if (!only) return void node.children.delete(first);
      only.run = child.run.concat(only.run);
      node.children.set(first, only);
    };
    remove(this.#root, pattern.split("."));
  }

  /** The values of every pattern that `topic` fits. */
  match(topic: string): Value[] {
    if (this.isEmpty) return [];
    const segments = segmentsOf(topic);
    const found: Value[] = [];
    const visit = (node: Node<Value> | undefined, start: number): void => {
      if (!node) return;
      let depth = start;
      for (const part of node.run) {
        if (depth === segments.length || (part !== segments[depth] && part !== "*" && part !== ">")) return;
        depth = part === ">" ? segments.length : depth + 1;
      }
      const next = segments[depth];
      if (next === undefined) for (const value of node.values) found.push(value);
      else for (const first of [">", next, "*"]) visit(node.children.get(first), depth);
    };
    visit(this.#root, 0);
    return found;
  }
}
