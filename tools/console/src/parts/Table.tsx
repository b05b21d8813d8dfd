import type { ComponentChildren as Children, VNode } from "preact";
import type { Page } from "../api/types";
import { count } from "../format";
import { here, useRoute } from "../route";
import { Empty } from "./layout";

export interface Column<T> {
  name: string;
  cell: (row: T) => Children;
  /** In place of the name. */
  head?: Children;
  look?: "figure" | "long" | "buttons";
  isSorted?: boolean;
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: (Column<T> | false)[];
  empty: Children;
  keyOf?: (row: T) => string | number;
  /** On a narrow screen it scrolls. Any other becomes a block for each row. */
  isDense?: boolean;
}

export function Table<T>({ label, rows, columns, empty, keyOf, isDense }: Props<T>): VNode {
  const shown = columns.filter((column) => !!column);
  if (!rows.length) return <Empty>{empty}</Empty>;
  return (
    <div class="scroll" role="group" aria-label={label} tabIndex={0}>
      <table class={isDense ? undefined : "folding"}>
        <thead>
          <tr>
            {shown.map(({ name, head, look, isSorted }) => (
              <th key={name} scope="col" class={look} aria-sort={isSorted ? "descending" : undefined}>
                {head ?? <span class={look === "buttons" ? "unseen" : undefined}>{name}</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, at) => (
            <tr key={keyOf?.(row) ?? at}>
              {shown.map(({ name, cell, look }) => (
                <td key={name} class={look} data-name={name}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export const PAGE = 50;

/** The URL's `after` says where a page begins, and the browser's history leads back. */
export function Pager({ page }: { page: Page<unknown> }): VNode | null {
  const { after } = useRoute().query;
  if (!after && !page.next) return null;
  return (
    <div class="actions pager">
      {page.total !== undefined && (
        <span class="hint">
          {count(page.items.length)} of {count(page.total)}
        </span>
      )}
      {after && (
        <a class="button" href={here({ after: "" })}>
          First page
        </a>
      )}
      {page.next && (
        <a class="button" href={here({ after: page.next })}>
          Next page
        </a>
      )}
    </div>
  );
}
