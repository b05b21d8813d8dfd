// A report's figures, as several screens show them.
import type { VNode } from "preact";
import type { Loaded } from "../api/hooks";
import type { Counts, ReportRow } from "../api/types";
import { count, DAY, finePercent, money, NONE, percent, titled, type Figure } from "../format";
import { Bars, type Point } from "../parts/Chart";
import { Problem, Tiles } from "../parts/layout";
import { reasonName } from "../reasons";
import { useSession } from "../session";

const MONEY = ["spend", "ecpm", "rpm", "cost_per_conversion", "conversion_value"];

export const formatOf = (column: string): ((value: Figure) => string) =>
  MONEY.includes(column) ? money : column === "ctr" ? finePercent : column.endsWith("_rate") ? percent : count;

export const nameOf = (column: string): string => (column === "spend" ? "Revenue" : titled(column));

export function figureOf(row: ReportRow | undefined, column: string): string {
  const value = row?.[column];
  if (typeof value !== "object" || !value) return formatOf(column)(value);
  return (
    Object.entries(value)
      .map(([name, times]) => `${name} ${count(times)}`)
      .join(", ") || NONE
  );
}

/** Rows by `hour` or `day`. With `gap`, the periods between them that have no row get that. */
export function pointsOf(rows: ReportRow[], by: "hour" | "day", column: string, gap?: number): Point[] {
  const points = rows.map((row): Point => [
    Date.parse(row[by] as string),
    row[column] === null ? null : Number(row[column]),
  ]);
  const step = by === "day" ? DAY : DAY / 24;
  return points.flatMap((point, at) => {
    const missing = gap === undefined ? 0 : Math.max(0, Math.floor(((points[at + 1]?.[0] ?? 0) - point[0]) / step) - 1);
    return [point, ...Array.from({ length: missing }, (_, nth): Point => [point[0] + (nth + 1) * step, gap ?? null])];
  });
}

/** Of a report by `total`. */
export function Totals({ loaded, suffix = "" }: { loaded: Loaded<ReportRow[]>; suffix?: string }): VNode {
  const [{ currency }, none] = [useSession(), loaded.data ? 0 : null];
  const shown: ReportRow = loaded.data?.[0] ?? { spend: none, impressions: none, clicks: none, ctr: null, ecpm: null };
  const columns = ["requests", "fill_rate", "impressions", "clicks", "ctr", "ecpm"].filter((column) => column in shown);
  const revenue = (
    <span title={shown.spend as string}>
      {figureOf(shown, "spend")} <small>{currency}</small>
    </span>
  );
  return (
    <>
      <Problem text={loaded.error} />
      <Tiles
        tiles={[
          [`Revenue${suffix}`, revenue],
          ...columns.map((it): [string, string] => [nameOf(it), figureOf(shown, it)]),
        ]}
      />
    </>
  );
}

export function Reasons({ counts, empty }: { counts: ReportRow[string] | undefined; empty: string }): VNode {
  const rows = Object.entries((counts ?? {}) as Counts).sort(([, a], [, b]) => b - a);
  return <Bars rows={rows.map(([code, times]) => [reasonName(code), times])} format={count} empty={empty} />;
}
