// What became of each campaign and each bid in one request.
import type { VNode } from "preact";
import type { Bid, Explanation } from "../../api/types";
import { money } from "../../format";
import { Badge, Card, Message } from "../../parts/layout";
import { Table } from "../../parts/Table";
import { reasonName } from "../../reasons";
import { linkTo } from "../../route";

const Outcome = ({ reason, won }: { reason: string | null; won: string }): VNode =>
  reason ? (
    <Badge tone={reason === "outranked" ? "plain" : "warn"}>{reasonName(reason)}</Badge>
  ) : (
    <Badge tone="good">{won}</Badge>
  );

export const Warnings = ({ warnings }: { warnings: string[] }): VNode => (
  <>
    {warnings.map((warning) => (
      <p key={warning} class="note warn">
        <span>
          <Message text={warning} />
        </span>
      </p>
    ))}
  </>
);

export const Bids = ({ bids }: { bids: Bid[] }): VNode => (
  <Table
    label="Bids"
    rows={bids}
    empty="There were no bids."
    columns={[
      { name: "DSP", cell: ({ dsp }) => <a href={linkTo("dsps", dsp)}>{dsp}</a> },
      { name: "Outcome", cell: ({ reason, paid }) => <Outcome reason={reason} won={paid ? "Wins" : "Valid"} /> },
      { name: "Creative", cell: ({ creative, deal }) => [creative, deal && `deal ${deal}`].filter(Boolean).join(", ") },
      { name: "Floor", look: "figure", cell: ({ floor }) => money(floor) },
      { name: "Worth", look: "figure", cell: ({ worth }) => money(worth) },
      { name: "Pays", look: "figure", cell: ({ paid }) => money(paid) },
      { name: "Detail", look: "long", cell: ({ detail }) => <Message text={detail} /> },
    ]}
  />
);

export const Explained = ({ slots, warnings }: Explanation): VNode => (
  <>
    <Warnings warnings={warnings} />
    {slots.map(({ id, rules, campaigns, bids }, at) => (
      <Card
        key={at}
        title={`Slot ${id}`}
        hint={rules.length ? `Traffic rules in force: ${rules.join(", ")}` : undefined}
      >
        <Table
          label={`Campaigns in ${id}`}
          rows={campaigns.toSorted((a, b) => +(a.reason === "not_booked") - +(b.reason === "not_booked"))}
          empty="No campaign matches."
          columns={[
            { name: "Campaign", cell: ({ campaign }) => <a href={linkTo("campaigns", campaign)}>{campaign}</a> },
            { name: "Outcome", cell: ({ reason }) => <Outcome reason={reason} won="Serves" /> },
            { name: "Detail", look: "long", cell: ({ detail }) => <Message text={detail} /> },
          ]}
        />
        {!!bids.length && <Bids bids={bids} />}
      </Card>
    ))}
  </>
);
