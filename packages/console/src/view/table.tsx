import type { ComponentChildren, VNode } from "preact";
import { hrefWith, type Params } from "../live/route.ts";
import type { Parent } from "./layout.tsx";

export interface Column<Row> {
  title: ComponentChildren;
  /** `fill` takes the spare width, `figure` is set to the right, and `extra` is left out on a narrow screen. */
  class?: string;
  sorted?: "ascending" | "descending";
  cell(row: Row): ComponentChildren;
}

interface TableProps<Row> {
  label: string;
  rows: readonly Row[];
  columns: Column<Row>[];
  keyOf(row: Row): string;
}

/** A link with the class `row-link` makes its whole row a target, for the mouse and for J and K. */
export function Table<Row>({ label, rows, columns, keyOf }: TableProps<Row>): VNode {
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th scope="col" class={column.class} aria-sort={column.sorted}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={keyOf(row)}>
              {columns.map((column) => (
                <td class={column.class}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** Steps through a list's pages. `from` holds where each page so far began, so that there is a way back. */
export function Pager({ params, next, children }: Parent & { params: Params; next: string | undefined }): VNode | null {
  const hasSteps = Boolean(next || params.from);
  if (!hasSteps && !children) return null;
  const starts = params.from?.split(",") ?? [];
  const step = (text: string, to: string[] | undefined): VNode => (
    <a class="button" href={to && hrefWith({ from: to.join(",") })} aria-disabled={!to}>
      {text}
    </a>
  );
  return (
    <footer class="pager">
      <span>{children}</span>
      {hasSteps && (
        <>
          {step("Previous", params.from ? starts.slice(0, -1) : undefined)}
          {step("Next", next ? [...starts, next] : undefined)}
        </>
      )}
    </footer>
  );
}

export const pageStart = ({ from }: Params): string | undefined => from?.split(",").at(-1);
