import { getOrAdd } from "../get-or-add.ts";

interface Node<Value> {
  readonly children: Map<string, Node<Value>>;
  readonly values: Set<Value>;
}

const newNode = <Value>(): Node<Value> => ({ children: new Map(), values: new Set() });

/** Values filed under topic patterns. Matching a topic takes no longer for the patterns that do not fit it. */
export class PatternIndex<Value> {
  readonly #root = newNode<Value>();

  get isEmpty(): boolean {
    return this.#root.children.size === 0;
  }

  add(pattern: string, value: Value): void {
    let node = this.#root;
    for (const segment of pattern.split(".")) node = getOrAdd(node.children, segment, newNode<Value>);
    node.values.add(value);
  }

  delete(pattern: string, value: Value): void {
    const remove = (node: Node<Value>, [segment, ...rest]: string[]): void => {
      if (segment === undefined) return void node.values.delete(value);
      const child = node.children.get(segment);
      if (!child) return;
      remove(child, rest);
      if (child.values.size + child.children.size === 0) node.children.delete(segment);
    };
    remove(this.#root, pattern.split("."));
  }

  /** The values of every pattern that `topic` fits. */
  match(topic: string): Value[] {
    const segments = topic.split(".");
    const found: Value[] = [];
    const visit = (node: Node<Value> | undefined, depth: number): void => {
      if (!node) return;
      const segment = segments[depth];
      for (const value of (segment === undefined ? node : node.children.get(">"))?.values ?? []) found.push(value);
      if (segment === undefined) return;
      visit(node.children.get(segment), depth + 1);
      visit(node.children.get("*"), depth + 1);
    };
    visit(this.#root, 0);
    return found;
  }
}
