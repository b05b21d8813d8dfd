// One campaign: its delivery against its pacing line, and its editor.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, path } from "../../api/client";
import { useGet, useLoad, useSettled } from "../../api/hooks";
import type { ReportRow, Standing } from "../../api/types";
import { brief, count, DAY, money, percent, titled } from "../../format";
import { isOn } from "../../json";
import { Chart, type Point } from "../../parts/Chart";
import { Code } from "../../parts/Code";
import { Labelled, Text } from "../../parts/inputs";
import { Card, Problem, When } from "../../parts/layout";
import { Action, Dialog, Opener } from "../../parts/overlays";
import { Table } from "../../parts/Table";
import { link, useRoute } from "../../route";
import { useSession } from "../../session";
import { figureOf, nameOf, pointsOf, Totals } from "../figures";
import { ObjectScreen } from "../Objects";
import { Funnel } from "../why/Funnel";
import { editEach, paused } from "./Bulk";
import { State } from "./standing";

interface Line {
  limit: string;
  measure: string;
  amount: number;
  is_daily: boolean;
  /** By now. */
  due: number;
  points: { time: string; due: number }[];
}

interface Pacing {
  standing: Standing;
  lines: Line[];
}

/** The running total at the end of each hour. What came before `start` counts against the limit too. */
function delivered(hours: ReportRow[], { measure }: Line, start: number, now: number): Point[] {
  let sum = 0;
  const totals = pointsOf(hours, "hour", measure, 0).map(([hour, value]): Point => [
    Math.min(hour + DAY / 24, now),
    (sum += value ?? 0),
  ]);
  const first = Math.max(start, Date.parse(hours[0]?.hour as string) || start);
  const before = totals.findLast(([time]) => time <= start)?.[1] ?? 0;
  return now < start ? [] : [[start, before], [first, before], ...totals.filter(([time]) => time > start), [now, sum]];
}

function PacingLine({ id, line }: { id: string; line: Line }): VNode {
  const { today, timezone, time } = useSession();
  const { data, error } = useGet<ReportRow[]>(
    "/report",
    { by: "hour", campaign: id, columns: line.measure, from: line.is_daily ? today : "" },
    10,
  );
  const plan = line.points.map(({ time, due }): Point => [Date.parse(time), due * line.amount]);
  const now = Math.min(Math.max(Date.now(), Date.parse(time)), plan.at(-1)?.[0] ?? 0);
  const points = delivered(data ?? [], line, plan[0]?.[0] ?? 0, now);
  const planned = points.length ? [...plan, [now, line.due * line.amount] as Point].sort(([a], [b]) => a - b) : plan;
  return (
    <Card
      title={`The ${line.limit.replace(/(?<= )\d+/, count)}`}
      hint={`${percent((points.at(-1)?.[1] ?? 0) / line.amount)} is delivered, and ${percent(line.due)} is due by now.`}
    >
      <Problem text={error} />
      <Chart
        label={`Delivery against the ${line.limit}`}
        zone={timezone}
        format={line.measure === "spend" ? money : brief}
        series={[
          { name: "Pacing line", points: planned, look: "plan" },
          { name: "Delivered", points },
        ]}
      />
    </Card>
  );
}

function Delivery({ id, lines }: { id: string; lines?: Line[] }): VNode {
  const { may } = useSession();
  const totals = useGet<ReportRow[]>("/report", { by: "total", campaign: id }, 5);
  const days = useGet<ReportRow[]>("/report", { by: "day", campaign: id, columns: "impressions" }, 30);
  const creatives = useGet<ReportRow[]>("/report", { by: "creative", campaign: id }, 10);
  return (
    <>
      <Totals loaded={totals} />
      <Problem text={days.error} />
      <div class="columns">
        {lines?.map((line) => (
          <PacingLine key={line.limit} id={id} line={line} />
        ))}
        <Card
          title="Impressions by day"
          hint={
            lines?.length === 0
              ? "It has no pacing line. That needs a daily budget or goal, or a total one and an end."
              : undefined
          }
        >
          <Chart
            label="Impressions by day"
            zone="UTC"
            period="day"
            leastTop={2}
            format={brief}
            empty={days.data ? "It has had no impressions." : "Loading…"}
            series={[{ name: "Impressions", points: pointsOf(days.data ?? [], "day", "impressions") }]}
          />
        </Card>
      </div>
      {may("viewer") && <Funnel campaign={id} />}
      <Card title="Creatives" actions={<a href={link("reports", { campaign: id, by: "day" })}>Report</a>}>
        <When loaded={creatives}>
          {(rows) => (
            <Table
              label="Creatives"
              rows={rows}
              empty="None has been served."
              columns={[
                { name: titled("creative"), cell: (row) => row.creative as string },
                ...["served", "impressions", "clicks", "ctr", "spend"].map((name) => ({
                  name: nameOf(name),
                  look: "figure" as const,
                  cell: (row: ReportRow) => figureOf(row, name),
                })),
              ]}
            />
          )}
        </When>
      </Card>
    </>
  );
}

function Preview({ id, onClose }: { id: string; onClose: () => void }): VNode {
  const [[typed, setTyped], { public_url, adsUrl }] = [useState(""), useSession()];
  const page = useSettled(typed, 600);
  const loaded = useLoad(page, () => call<{ url: string }>("POST", "/preview", { query: { campaign: id, page } }));
  return (
    <Dialog title={`Preview ${id}`} onClose={onClose}>
      <p>
        The link shows it as it is saved, whatever its targeting and dates. It works for a day, and nothing is billed or
        counted.
      </p>
      <Labelled label="On a page of yours that has the tag" hint="Empty for a plain page with its slots">
        {(id) => <Text id={id} placeholder="https://" value={typed} onChange={setTyped} />}
      </Labelled>
      <When loaded={loaded}>
        {({ url }) => {
          const href = url.startsWith(public_url) ? adsUrl + url.slice(public_url.length) : url;
          return (
            <>
              <Code label="Preview link" text={href} />
              <a href={href} target="_blank" rel="noreferrer">
                Open the preview
              </a>
            </>
          );
        }}
      </When>
    </Dialog>
  );
}

export function Campaign(): VNode {
  const [{ id = "" }, { may }] = [useRoute().query, useSession()];
  const { data } = useGet<Pacing>(id ? path`/pacing/${id}` : null, {}, 10);
  return (
    <ObjectScreen
      kind="campaigns"
      badge={<State standing={data?.standing} />}
      copied={{ paused: true }}
      tabs={{ delivery: ["Delivery", () => <Delivery id={id} lines={data?.lines} />] }}
      actions={(live, mayEdit) => (
        <>
          {mayEdit && (
            <Action
              label={isOn(live.paused) ? "Resume" : "Pause"}
              run={() => editEach([id], paused(!isOn(live.paused)))}
            />
          )}
          {may("trafficker") && <Opener label="Preview">{(close) => <Preview id={id} onClose={close} />}</Opener>}
        </>
      )}
    />
  );
}
