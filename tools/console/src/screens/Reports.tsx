// Any report. All that it shows follows from the URL.
import type { VNode } from "preact";
import { callForText } from "../api/client";
import { useGet } from "../api/hooks";
import type { ReportRow } from "../api/types";
import { count, DAY, daysAfter, timeIn, titled } from "../format";
import { Bars, Chart } from "../parts/Chart";
import { download } from "../parts/Code";
import { Check, Labelled, Select, UrlText } from "../parts/inputs";
import { Card, Screen, When } from "../parts/layout";
import { Action } from "../parts/overlays";
import { Table, type Column } from "../parts/Table";
import { go, here, useRoute } from "../route";
import { useSession, type Session } from "../session";
import { figureOf, formatOf, nameOf, pointsOf, Totals } from "./figures";

const FILTERS = [
  "campaign",
  "advertiser",
  "creative",
  "style",
  "slot",
  "scene",
  "app",
  "publisher",
  "dsp",
  "placement",
  "deal",
  "os",
  "country",
  "region",
];
const DIMENSIONS = [...FILTERS, "day", "hour"];
const LISTED = ["campaign", "advertiser", "style", "slot", "scene", "app", "publisher", "dsp"];
const MAIN = [
  "bid_requests",
  "bid_rate",
  "win_rate",
  "requests",
  "fill_rate",
  "served",
  "impressions",
  "clicks",
  "ctr",
  "spend",
  "ecpm",
  "conversions",
];
/** Whose ads a report by these does not have. */
const SIDES: [string, string[]][] = [
  ["DSPs'", ["campaign", "advertiser", "creative"]],
  ["Campaigns'", ["dsp", "placement", "deal"]],
];
const [MOST_ROWS, MOST_BARS] = [200, 8];

function rangesOf({ today }: Session): Record<string, [string, string]> {
  const month = `${today.slice(0, 8)}01`;
  return {
    today: [today, today],
    yesterday: [daysAfter(today, -1), daysAfter(today, -1)],
    last_7_days: [daysAfter(today, -6), today],
    last_30_days: [daysAfter(today, -29), today],
    this_month: [month, today],
    last_month: [`${daysAfter(month, -1).slice(0, 8)}01`, daysAfter(month, -1)],
    all_time: ["", ""],
  };
}

const inSentence = (name: string): string => nameOf(name).replace(/^[A-Z][a-z]/, (it) => it.toLowerCase());
const optionsOf = (names: string[]): [string, string][] => names.map((name) => [name, nameOf(name)]);

function Choices({ by, range, days }: { by: string[]; range: string; days: [string, string] }): VNode {
  const [session, { query }] = [useSession(), useRoute()];
  const setBy = (all: string[]): void => go(here({ by: [...new Set(all.filter(Boolean))].join(), sort: "" }));
  const filters = FILTERS.filter((name) => query[name] || query.add === name);
  return (
    <Card>
      <div class="fields small">
        <Labelled label="Period">
          {(id) => (
            <Select
              id={id}
              options={optionsOf([...Object.keys(rangesOf(session)), "custom"])}
              value={range}
              onChange={(it) =>
                go(here(it === "custom" ? { range: it, from: days[0], to: days[1] } : { range: it, from: "", to: "" }))
              }
            />
          )}
        </Labelled>
        {range === "custom" &&
          ["from", "to"].map((name) => (
            <Labelled key={name} label={titled(name)}>
              {(id) => <UrlText id={id} type="date" name={name} />}
            </Labelled>
          ))}
        {[...by, ""].slice(0, 3).map((dimension, at) => (
          <Labelled key={at} label={["Rows", "Then by", "And by"][at] ?? ""}>
            {(id) => (
              <Select
                id={id}
                options={[...(at ? [["", "Nothing"] as [string, string]] : []), ...optionsOf(DIMENSIONS)]}
                value={dimension}
                onChange={(it) => setBy(by.toSpliced(at, 1, it))}
              />
            )}
          </Labelled>
        ))}
        {filters.map((name) => (
          <Labelled key={name} label={`Only ${name}`}>
            {(id) => (
              <div class="joined">
                <UrlText id={id} name={name} offers={LISTED.includes(name) ? { kind: `${name}s` } : undefined} />
                <button
                  class="quiet"
                  aria-label={`Remove the filter on ${name}`}
                  onClick={() => go(here({ [name]: "", add: "" }))}
                >
                  ×
                </button>
              </div>
            )}
          </Labelled>
        ))}
        <Labelled label="Add a filter">
          {(id) => (
            <Select
              id={id}
              options={[["", "Choose…"], ...optionsOf(FILTERS.filter((name) => !filters.includes(name)))]}
              value=""
              onChange={(add) => go(here({ add }), "replace")}
            />
          )}
        </Labelled>
      </div>
    </Card>
  );
}

export function Reports(): VNode {
  const [session, { query }] = [useSession(), useRoute()];
  const range = query.range ?? (query.from || query.to ? "custom" : "last_7_days");
  const [from, to] = new Map(Object.entries(rangesOf(session))).get(range) ?? [query.from ?? "", query.to ?? ""];
  const by = (query.by ?? { dsp: "placement", publisher: "slot" }[session.caller.scope?.[0] ?? ""] ?? "campaign").split(
    ",",
  );
  const selection = { from, to, ...Object.fromEntries(FILTERS.map((name) => [name, query[name]])) };
  const sort = query.sort ?? (by.some((name) => FILTERS.includes(name)) ? "spend" : undefined);
  const grain = Date.parse(to) - Date.parse(from) < 3 * DAY ? "hour" : "day";
  const table = useGet<ReportRow[]>("/report", { ...selection, by: by.join(), sort, limit: MOST_ROWS + 1 });
  const totals = useGet<ReportRow[]>("/report", { ...selection, by: "total" });
  const overTime = useGet<ReportRow[]>("/report", { ...selection, by: grain });

  const keys = Object.keys(table.data?.[0] ?? {});
  const [dimensions, figures] = [
    keys.filter((key) => DIMENSIONS.includes(key)),
    keys.filter((key) => !DIMENSIONS.includes(key)),
  ];
  const charted = Object.entries(overTime.data?.[0] ?? { spend: 0 })
    .filter(([key, value]) => key !== grain && (typeof value !== "object" || !value))
    .map(([key]) => key);
  const metric = query.metric && charted.includes(query.metric) ? query.metric : "spend";
  const label = (row: ReportRow, name: string): string =>
    name === "hour" ? timeIn(session.timezone, row[name] as string) : (row[name] as string) || "(none)";
  const columns: Column<ReportRow>[] = [
    ...dimensions.map((name) => ({
      name: titled(name),
      cell: (row: ReportRow) =>
        FILTERS.includes(name) && row[name] && !query[name] ? (
          <a href={here({ [name]: row[name] as string, by: "day", sort: "" })}>{label(row, name)}</a>
        ) : (
          label(row, name)
        ),
    })),
    ...figures
      .filter((name) => query.columns || MAIN.includes(name) || name === sort)
      .map((name) => ({
        name: nameOf(name),
        head: <a href={here({ sort: name })}>{nameOf(name)}</a>,
        look: "figure" as const,
        isSorted: name === sort,
        cell: (row: ReportRow) => (
          <span title={name === "spend" ? (row[name] as string) : undefined}>{figureOf(row, name)}</span>
        ),
      })),
  ];
  async function save(): Promise<void> {
    const csv = await callForText("GET", "/report.csv", { query: { ...selection, by: by.join(), sort } });
    // Excel reads UTF-8 only after a byte-order mark.
    download(`${["adshard", ...by, from, to].filter(Boolean).join("-")}.csv`, `\ufeff${csv}`);
  }
  const leaders =
    sort &&
    table.data
      ?.slice(0, MOST_BARS)
      .map((row): [string, number] => [dimensions.map((name) => label(row, name)).join(" › "), Number(row[sort]) || 0]);
  const leftOut = SIDES.find(
    ([, names]) => by.some((name) => names.includes(name)) && !names.some((name) => query[name]),
  )?.[0];
  const points = overTime.isStale ? [] : pointsOf(overTime.data ?? [], grain, metric);
  return (
    <Screen title="Reports" actions={<Action label="Export CSV" run={save} />}>
      <Choices by={by} range={range} days={[from, to]} />
      <Totals loaded={totals} />
      <div class="columns">
        <Card
          title={`${nameOf(metric)} by ${grain}`}
          actions={
            <Select
              label="Figure to chart"
              options={optionsOf(charted)}
              value={metric}
              onChange={(it) => go(here({ metric: it }))}
            />
          }
        >
          <Chart
            label={`${nameOf(metric)} by ${grain}`}
            series={[{ name: nameOf(metric), points }]}
            format={formatOf(metric)}
            period={grain}
            span={grain === "day" && from && to ? [Date.parse(from), Date.parse(to)] : undefined}
            zone={grain === "day" ? "UTC" : session.timezone}
            empty={overTime.error ?? (overTime.isStale ? "Loading…" : "Nothing in this period.")}
          />
        </Card>
        {leaders && (
          <Card title={`Most ${inSentence(sort)}`}>
            <Bars rows={leaders} format={formatOf(sort)} empty="Nothing in this period." />
          </Card>
        )}
      </div>
      <Card
        title={`By ${by.map(inSentence).join(" and ")}`}
        hint={
          session.caller.scope ? undefined : leftOut && `${leftOut} ads are in the totals above, and not in these rows.`
        }
        actions={
          <Check value={!!query.columns} onChange={(is) => go(here({ columns: is ? "all" : "" }))}>
            All columns
          </Check>
        }
      >
        <When loaded={table}>
          {(rows) => (
            <>
              <Table
                label="Report"
                isDense
                rows={rows.slice(0, MOST_ROWS)}
                columns={columns}
                empty="Nothing was served in this period, under these filters."
              />
              {rows.length > MOST_ROWS && (
                <p class="hint">These are the first {count(MOST_ROWS)} rows. The CSV has them all.</p>
              )}
            </>
          )}
        </When>
      </Card>
    </Screen>
  );
}
