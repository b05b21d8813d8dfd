// Finding campaigns, and choosing some to change together.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get } from "../../api/client";
import { useGet } from "../../api/hooks";
import type { Campaign, Page } from "../../api/types";
import { count, counted, money, titled } from "../../format";
import { asObject, asText } from "../../json";
import { Check, Select, UrlText } from "../../parts/inputs";
import { Card, Screen, When } from "../../parts/layout";
import { Action } from "../../parts/overlays";
import { PAGE, Pager, Table } from "../../parts/Table";
import { go, here, linkTo, useRoute } from "../../route";
import { OWN_CAMPAIGNS, useSession } from "../../session";
import { clipped, KindTabs, NewButton, ObjectList } from "../Objects";
import { Bulk, MOST_AT_ONCE } from "./Bulk";
import { Progress, State } from "./standing";

const STATES: [string, string][] = [
  ["", "Any state"],
  ["attention", "Needs attention"],
  ...["running", "scheduled", "paused", "blocked", "draft", "complete", "ended"].map((state): [string, string] => [
    state,
    titled(state),
  ]),
];

function price({ object }: Campaign): string {
  const { cpm, cpc } = asObject(object.price);
  return `${money(asText(cpc ?? cpm))} ${cpc == null ? "CPM" : "CPC"}`;
}

function List(): VNode {
  const [{ search, state = "", advertiser, slot, after }, mayEdit] = [
    useRoute().query,
    useSession().may("trafficker", OWN_CAMPAIGNS),
  ];
  const filter = { search, state, advertiser, slot };
  const loaded = useGet<Page<Campaign>>("/campaigns", { ...filter, after, limit: PAGE }, 15);
  const [chosen, setChosen] = useState<string[]>([]);
  useEffect(() => setChosen([]), Object.values(filter));
  const { items = [], total = 0 } = loaded.data ?? {};
  const [ids, isChosen] = [items.map(({ id }) => id), (id: string) => chosen.includes(id)];
  const choose = (some: string[], is: boolean): void =>
    setChosen([...chosen.filter((id) => !some.includes(id)), ...(is ? some : [])]);
  async function chooseAll(): Promise<void> {
    const page = await get<Page<Campaign>>("/campaigns", { ...filter, limit: MOST_AT_ONCE });
    setChosen(page.items.map(({ id }) => id));
  }
  const number = chosen.length;
  return (
    <Card>
      <div class="toolbar">
        <UrlText name="search" type="search" label="Search" placeholder="Search" />
        <UrlText
          name="advertiser"
          label="Only this advertiser"
          placeholder="Advertiser"
          offers={{ kind: "advertisers" }}
        />
        <UrlText name="slot" label="Only this slot" placeholder="Slot" offers={{ kind: "slots" }} />
        <Select label="State" options={STATES} value={state} onChange={(state) => go(here({ state, after: "" }))} />
        <span class="hint" role="status">
          {loaded.data && counted(total, "campaign")}
        </span>
      </div>
      {!!number && (
        <div class="toolbar chosen">
          <b>{count(number)} chosen</b>
          {number < total && total <= MOST_AT_ONCE && <Action label={`Choose all ${count(total)}`} run={chooseAll} />}
          <Bulk chosen={chosen} onDone={() => setChosen([])} />
        </div>
      )}
      <When loaded={loaded}>
        {(page) => (
          <>
            <Table
              label="Campaigns"
              rows={items}
              keyOf={({ id }) => id}
              empty={
                Object.values(filter).some(Boolean)
                  ? "No campaign matches."
                  : "None yet. A campaign is what an advertiser has booked: its ads, where they show, to whom and at what price."
              }
              columns={[
                mayEdit && {
                  name: "Choose",
                  look: "buttons",
                  head: (
                    <>
                      <span class="unseen">Choose</span>
                      <Check label="Choose this page" value={ids.every(isChosen)} onChange={(is) => choose(ids, is)} />
                    </>
                  ),
                  cell: ({ id }) => (
                    <Check label={`Choose ${id}`} value={isChosen(id)} onChange={(is) => choose([id], is)} />
                  ),
                },
                { name: "Campaign", cell: ({ id }) => <a href={linkTo("campaigns", id)}>{id}</a> },
                { name: "State", cell: State },
                { name: "Advertiser", cell: ({ object }) => asText(object.advertiser) },
                { name: "Slots", look: "long", cell: ({ object }) => clipped(object.slots) },
                { name: "Tier", cell: ({ object }) => titled(asText(object.tier ?? "standard")) },
                { name: "Price", look: "figure", cell: price },
                items.some(({ object }) => object.end) && { name: "Ends", cell: ({ object }) => asText(object.end) },
                { name: "Impressions", look: "figure", cell: ({ billed }) => count(billed.impressions) },
                { name: "Revenue", look: "figure", cell: ({ billed }) => money(billed.spend) },
                items.some(({ standing }) => standing?.limit) && { name: "Delivered", cell: Progress },
              ]}
            />
            <Pager page={page} />
          </>
        )}
      </When>
    </Card>
  );
}

export function Campaigns(): VNode {
  const [{ tab = "campaigns" }, { may }] = [useRoute().query, useSession()];
  return (
    <Screen title="Campaigns" actions={<NewButton kind={tab} />}>
      {may("viewer") && <KindTabs screen="campaigns" current={tab} />}
      {tab === "campaigns" ? <List /> : <ObjectList key={tab} kind={tab} />}
    </Screen>
  );
}
