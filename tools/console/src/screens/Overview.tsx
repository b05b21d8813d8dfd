// How the business and the server are doing now.
import type { VNode } from "preact";
import { useGet } from "../api/hooks";
import type { Campaign, Live, LivePoint, Page, ReportRow } from "../api/types";
import { brief, count, duration, money, percent } from "../format";
import { Chart, type Series } from "../parts/Chart";
import { Badge, Card, Message, Problem, Screen, Tabs, When } from "../parts/layout";
import { Table } from "../parts/Table";
import { here, link, linkTo, useRoute } from "../route";
import { useSession } from "../session";
import { ATTENTION, Progress } from "./campaigns/standing";
import { Totals } from "./figures";

const MOST_NEEDING_ATTENTION = 8;

function FirstSteps(): VNode | null {
  const [slots, campaigns, dsps] = [
    useGet<Page<unknown>>("/objects/slots", { limit: 1 }),
    useGet<Page<unknown>>("/objects/campaigns", { limit: 1 }),
    useGet<Page<unknown>>("/objects/dsps", { limit: 1 }),
  ];
  if (campaigns.data?.total !== 0 || dsps.data?.total !== 0) return null;
  return (
    <Card title="First steps">
      <ol>
        <li>
          <a href={link("settings")}>Set your time zone and currency</a>.
        </li>
        <li>
          <a href={link("object", { kind: "slots" })}>Make a slot</a>, and put its tag on your page.{" "}
          {!!slots.data?.total && <Badge tone="good">Done</Badge>}
        </li>
        <li>
          <a href={link("campaign")}>Book a campaign</a> on it, or <a href={link("dsp")}>add a DSP</a>.
        </li>
      </ol>
    </Card>
  );
}

function Attention(): VNode {
  const loaded = useGet<Page<Campaign>>("/campaigns", { state: "attention", limit: MOST_NEEDING_ATTENTION }, 15);
  const all = loaded.data?.next && (
    <a href={link("campaigns", { state: "attention" })}>All {count(loaded.data.total)}</a>
  );
  return (
    <Card title="Campaigns that need attention" actions={all}>
      <When loaded={loaded}>
        {({ items }) => (
          <Table
            label="Campaigns that need attention"
            rows={items}
            empty="None. Those that fall behind, run out early or show nothing are listed here."
            columns={[
              { name: "Campaign", cell: ({ id }) => <a href={linkTo("campaigns", id)}>{id}</a> },
              { name: "What is wrong", cell: ({ standing }) => standing?.attention && ATTENTION[standing.attention] },
              { name: "Delivered", cell: ({ standing }) => <Progress standing={standing} /> },
            ]}
          />
        )}
      </When>
    </Card>
  );
}

export function Overview(): VNode {
  const [{ may, today, timezone, currency }, { minutes = "5" }] = [useSession(), useRoute().query];
  const live = useGet<Live>("/live", { minutes }, 2);
  const totals = useGet<ReportRow[]>(may("viewer") ? "/report" : null, { by: "total", from: today }, 5);
  const line = (name: string, of: (point: LivePoint) => number | null, look?: "second"): Series => ({
    name,
    look,
    points: live.data?.points.map((point) => [Date.parse(point.time), of(point)]) ?? [],
  });
  const chart = (label: string, format: (value: number) => string, series: Series[], leastTop?: number): VNode => (
    <Card title={label}>
      <Chart {...{ label, format, series, leastTop }} zone={timezone} empty="Nothing yet." />
    </Card>
  );
  const spans = [
    ["5", "5 minutes"],
    ["15", "15 minutes"],
    ["60", "1 hour"],
  ] as const;
  return (
    <Screen
      title="Overview"
      actions={
        <Tabs label="Time span" tabs={spans.map(([it, name]) => [name, here({ minutes: it }), it === minutes])} />
      }
    >
      <Problem text={live.error} />
      {live.data?.alerts.map(({ about, is_urgent, message }) => (
        <p key={message} class={is_urgent ? "note bad" : "note warn"}>
          <a href={link(about, about === "changes" ? { tab: "approvals" } : {})}>
            <Message text={message} />
          </a>
        </p>
      ))}
      {may("viewer") && <FirstSteps />}
      {may("viewer") && <Totals loaded={totals} suffix=" today" />}
      <div class="columns">
        {chart(`Revenue, in ${currency} a minute`, money, [
          line("Revenue", (it) => (Number(it.spend) / it.seconds) * 60),
        ])}
        {chart("Requests a second", brief, [line("Requests", (it) => it.requests / it.seconds)], 1)}
        {chart(
          "Fill",
          percent,
          [line("Requests with an ad", (it) => (it.requests ? it.filled / it.requests : null))],
          1,
        )}
        {chart("Latency, with the wait for bids", duration, [
          line("Median", (it) => it.latency.p50),
          line("99th percentile", (it) => it.latency.p99, "second"),
        ])}
        {chart("Alerts", count, [line("Open alerts", (it) => it.alerts, "second")], 2)}
        {may("viewer") && <Attention />}
      </div>
    </Screen>
  );
}
