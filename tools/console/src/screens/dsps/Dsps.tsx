// How each DSP is doing, and why its bids do not win.
import type { VNode } from "preact";
import { useGet } from "../../api/hooks";
import type { Listed, Live, ReportRow } from "../../api/types";
import { brief, duration } from "../../format";
import { isOn, type JsonObject } from "../../json";
import { Chart } from "../../parts/Chart";
import { Badge, Card, Problem, Screen, Tiles } from "../../parts/layout";
import type { Column } from "../../parts/Table";
import { link, useRoute } from "../../route";
import { useSession } from "../../session";
import { figureOf, nameOf, pointsOf, Reasons } from "../figures";
import { NewButton, ObjectList, ObjectScreen } from "../Objects";
import { Mapping } from "./Mapping";
import { Trial } from "./Trial";

const FIGURES = ["bid_requests", "bid_rate", "timeout_rate", "win_rate", "spend"];
const SLOW = 0.05;

interface Health {
  row?: ReportRow;
  line?: Live["dsps"][number];
}

/** Figures are of today, and times since the server started. */
function useHealth(only?: string): (id: string) => Health {
  const report = useGet<ReportRow[]>("/report", { by: "dsp", dsp: only, from: useSession().today }, 5);
  const live = useGet<Live>("/live", { minutes: 1 }, 5);
  return (id) => ({
    row: report.data?.find((row) => row.dsp === id),
    line: live.data?.dsps.find((dsp) => dsp.id === id),
  });
}

function State({ dsp, health: { row, line } }: { dsp?: JsonObject; health: Health }): VNode {
  if (isOn(dsp?.paused)) return <Badge>Paused</Badge>;
  if (line?.open_breakers) return <Badge tone="bad">Cut off</Badge>;
  if (!row?.bid_requests) return <Badge>Not asked today</Badge>;
  if (Number(row.timeout_rate) > SLOW) return <Badge tone="warn">Often late</Badge>;
  return row.bids ? <Badge tone="good">Bidding</Badge> : <Badge tone="warn">No bids today</Badge>;
}

export function Dsps(): VNode {
  const health = useHealth();
  const columns: Column<Listed>[] = [
    { name: "Health", cell: ({ id, object }) => <State dsp={object} health={health(id)} /> },
    ...FIGURES.map((name) => ({
      name: nameOf(name) + (name === "bid_requests" ? " today" : ""),
      look: "figure" as const,
      cell: ({ id }: Listed) => figureOf(health(id).row, name),
    })),
    { name: "Median reply", look: "figure", cell: ({ id }) => duration(health(id).line?.latency.p50 ?? null) },
  ];
  return (
    <Screen title="DSPs" actions={<NewButton kind="dsps" />}>
      <ObjectList kind="dsps" more={columns} />
    </Screen>
  );
}

function OfToday({ id, dsp }: { id: string; dsp: JsonObject }): VNode {
  const [{ today, timezone }, health] = [useSession(), useHealth(id)(id)];
  const hours = useGet<ReportRow[]>("/report", { by: "hour", dsp: id, from: today }, 30);
  const { p50 = null, p99 = null } = health.line?.latency ?? {};
  const series = ["bid_requests", "bids"].map((name, at) => ({
    name: nameOf(name),
    look: at ? ("second" as const) : undefined,
    points: pointsOf(hours.data ?? [], "hour", name),
  }));
  return (
    <>
      <Problem text={hours.error} />
      <Tiles
        tiles={[
          ["Today", <State dsp={dsp} health={health} />],
          ...FIGURES.map((name): [string, string] => [nameOf(name), figureOf(health.row, name)]),
          ["Median reply", duration(p50)],
          ["99th percentile", duration(p99)],
        ]}
      />
      <div class="columns">
        <Card title="Why it gave no bid">
          <Reasons counts={health.row?.no_bid_reasons} empty="No request has gone without a bid today." />
        </Card>
        <Card title="Why its bids were filtered or lost">
          <Reasons counts={health.row?.loss_reasons} empty="It has lost no bid today." />
        </Card>
      </div>
      <Card title="By hour" actions={<a href={link("reports", { dsp: id, by: "placement" })}>Report</a>}>
        <Chart
          label="Bid requests and bids by hour"
          series={series}
          format={brief}
          leastTop={2}
          zone={timezone}
          period="hour"
          empty="It has not been asked today."
        />
      </Card>
    </>
  );
}

export function Dsp(): VNode {
  const [{ id = "" }, { may }] = [useRoute().query, useSession()];
  return (
    <ObjectScreen
      kind="dsps"
      copied={{ paused: true }}
      tabs={{
        health: ["Health", (dsp) => <OfToday id={id} dsp={dsp} />],
        ...(may("trafficker") && { trial: ["Requests and responses", (dsp) => <Trial id={id} dsp={dsp} />] }),
        ...(may("manager") && { mapping: ["Mapping", (dsp) => <Mapping id={id} dsp={dsp} />] }),
      }}
    />
  );
}
