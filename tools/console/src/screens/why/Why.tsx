// Why a campaign is not serving: over live traffic, for a request that is made up, or for a past one.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, path } from "../../api/client";
import { useGet, useLoad, useTask } from "../../api/hooks";
import type { Campaign, Explanation, Listed, Page } from "../../api/types";
import { readObject } from "../../edit/publish";
import { asList, asText, type JsonObject } from "../../json";
import { Code, indented } from "../../parts/Code";
import { Labelled, UrlText } from "../../parts/inputs";
import { Card, Empty, Facts, Problem, Screen, Tabs, Time, When } from "../../parts/layout";
import { Table } from "../../parts/Table";
import { reasonName } from "../../reasons";
import { here, link, useRoute } from "../../route";
import { useSession } from "../../session";
import { State } from "../campaigns/standing";
import { Explained } from "./Explained";
import { Funnel } from "./Funnel";
import { RequestForm, requestFor } from "./RequestForm";

/** Of a larger catalog, only so many of the best campaigns that match are explained. */
const MOST = 200;

const CampaignField = ({ label, hint }: { label: string; hint?: string }): VNode => (
  <Labelled label={label} hint={hint}>
    {(id) => <UrlText id={id} name="campaign" offers={{ kind: "campaigns" }} />}
  </Labelled>
);

const OnlyCampaign = (): VNode => (
  <CampaignField label="Only this campaign" hint={`Otherwise all, or the best ${MOST} that match`} />
);

function OfTraffic(): VNode {
  const { campaign = "" } = useRoute().query;
  const named = useLoad(campaign || null, () => readObject("campaigns", campaign));
  const others = useGet<Page<Campaign>>("/campaigns", {
    search: campaign,
    state: campaign ? "" : "attention",
    limit: 10,
  });
  return (
    <>
      <Card>
        <div class="fields">
          <CampaignField label="Campaign" />
        </div>
      </Card>
      {named.data && !named.isStale ? (
        <Funnel key={campaign} campaign={campaign} />
      ) : (
        <Card title={campaign ? "Campaigns that match" : "Campaigns that need attention"}>
          <When loaded={others}>
            {({ items }) => (
              <Table
                label="Campaigns"
                rows={items}
                empty={
                  campaign
                    ? "No campaign matches."
                    : "None does. Name any campaign above to see where it loses requests."
                }
                columns={[
                  { name: "Campaign", cell: ({ id }) => <a href={here({ campaign: id })}>{id}</a> },
                  { name: "State", cell: State },
                ]}
              />
            )}
          </When>
        </Card>
      )}
    </>
  );
}

function OfRequest(): VNode {
  const [{ campaign }, task] = [useRoute().query, useTask()];
  const [[edited, setEdited], [explanation, setExplanation]] = [useState<JsonObject>(), useState<Explanation>()];
  const booked = useLoad(campaign ?? null, () => readObject("campaigns", campaign ?? "")).data?.slots;
  const first = useGet<Page<Listed>>("/objects/slots", { limit: 1 }).data?.items[0]?.id;
  const request = edited ?? requestFor(asText(asList(booked)[0] ?? first));
  async function explain(): Promise<void> {
    setExplanation(undefined);
    setExplanation(await call("POST", "/explain", { query: { campaign, most: MOST }, body: request }));
  }
  return (
    <>
      <Card hint="The request is decided as a real one would be, and DSPs are called with `test: 1`. Nothing is counted.">
        <form class="stack" onSubmit={(event) => (event.preventDefault(), task.run(explain))}>
          <RequestForm value={request} onChange={setEdited} />
          <div class="fields">
            <OnlyCampaign />
          </div>
          <Problem isWaiting text={task.error} />
          <div class="actions start">
            <button class="main" aria-disabled={task.isBusy}>
              Explain
            </button>
          </div>
        </form>
      </Card>
      {explanation && <Explained {...explanation} />}
    </>
  );
}

interface Past {
  decision: {
    time: string;
    catalog_version: number;
    attributes: JsonObject;
    audiences: string[];
    slots: { id: string; no_fill: string | null; ads: { campaign?: string; dsp?: string; creative: string }[] }[];
  } | null;
  trace: { explanation: Explanation | null; calls: { dsp: string; request: string; reply: string }[] } | null;
}

function OfPast({ id }: { id: string }): VNode {
  const [{ campaign }, loaded] = [useRoute().query, useGet<Past>(path`/requests/${id}`)];
  const traced = campaign ? null : loaded.data?.trace?.explanation;
  const replayed = useGet<Explanation>(loaded.data?.decision && !traced ? path`/requests/${id}/explanation` : null, {
    campaign,
    most: MOST,
  });
  return (
    <When loaded={loaded}>
      {({ decision, trace }) => (
        <>
          {decision && (
            <Card
              title="What happened"
              hint={
                traced
                  ? undefined
                  : "The reasons below are from deciding it again on that version, without the user's counts or any spend."
              }
            >
              <Facts
                facts={[
                  ["When", <Time at={decision.time} />],
                  [
                    "Catalog",
                    <a href={link("version", { id: decision.catalog_version })}>Version {decision.catalog_version}</a>,
                  ],
                  [
                    "Attributes",
                    Object.entries(decision.attributes)
                      .map(([name, values]) => `${name}: ${asList(values).map(asText).join(", ")}`)
                      .join("; "),
                  ],
                  ["Audiences", decision.audiences.join(", ")],
                  ...decision.slots.map(({ id, no_fill, ads }): [string, string] => [
                    `Slot ${id}`,
                    no_fill
                      ? `No ad: ${reasonName(no_fill)}`
                      : ads.map((ad) => `${ad.campaign ?? ad.dsp}/${ad.creative}`).join(", "),
                  ]),
                ]}
              />
            </Card>
          )}
          {traced ? (
            <Explained {...traced} />
          ) : (
            decision && <When loaded={replayed}>{(it) => <Explained {...it} />}</When>
          )}
          {trace?.calls.map(({ dsp, request, reply }, at) => (
            <Card key={at} title={`Call to ${dsp}`}>
              <div class="columns">
                <Code label={`Request to ${dsp}`} text={indented(request)} />
                <Code label={`Reply of ${dsp}`} text={indented(reply)} />
              </div>
            </Card>
          ))}
        </>
      )}
    </When>
  );
}

export function Why(): VNode {
  const [{ tab = "traffic", campaign, request = "" }, { may }] = [useRoute().query, useSession()];
  const tabs = Object.entries({ traffic: "In live traffic", request: "For one request", past: "For a past request" });
  return (
    <Screen title="Why isn't it serving?">
      {may("trafficker") && (
        <Tabs
          label="What to explain"
          tabs={tabs.map(([key, name]) => [name, link("why", { tab: key, campaign }), key === tab])}
        />
      )}
      {(tab === "traffic" || !may("trafficker")) && <OfTraffic />}
      {tab === "request" && may("trafficker") && <OfRequest />}
      {tab === "past" && may("trafficker") && (
        <>
          <Card>
            <div class="fields">
              <Labelled label="Request ID" hint="The `request_id` of a response">
                {(id) => <UrlText id={id} name="request" />}
              </Labelled>
              <OnlyCampaign />
            </div>
          </Card>
          {request.trim() ? (
            <OfPast key={request} id={request.trim()} />
          ) : (
            <Empty>The log has every request that got an ad, and a sample of the others.</Empty>
          )}
        </>
      )}
    </Screen>
  );
}
