// Emergency blocks, which wait for no approval.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { change, path } from "../../api/client";
import { useGet } from "../../api/hooks";
import { Form } from "../../edit/Form";
import { titled } from "../../format";
import { asText, type JsonObject } from "../../json";
import { Card, Time, When } from "../../parts/layout";
import { Action, Dialog, notify, Opener } from "../../parts/overlays";
import { Table } from "../../parts/Table";
import { useRoute } from "../../route";
import { useSession } from "../../session";

const EXAMPLES = new Map([
  ["campaign", "winter_sale"],
  ["creative", "winter_sale/hero"],
  ["advertiser", "acme"],
  ["domain", "casino.example"],
]);

function BlockDialog({ onClose }: { onClose: () => void }): VNode {
  const { screen, query } = useRoute();
  const [form, setForm] = useState<JsonObject>({
    kind: "campaign",
    name: screen === "campaign" ? query.id : undefined,
  });
  const [kind, name] = [asText(form.kind), asText(form.name)];
  async function block(): Promise<void> {
    const { warning } = await change<{ warning: string | null }>("PUT", path`/blocks/${kind}/${name}`, {
      query: { note: asText(form.note) },
    });
    notify(
      warning ? `It is blocked, but ${warning}.` : `The ${kind} \`${name}\` is blocked on every shard.`,
      warning ? "warn" : "good",
    );
  }
  return (
    <Dialog title="Emergency block" action="Block now" isRisky onSubmit={block} onClose={onClose}>
      <p>It stops at once, also in bids, and stays stopped until a manager lifts the block.</p>
      <Form
        value={form}
        onChange={setForm}
        fields={[
          { key: "kind", label: "What", type: "select", options: [...EXAMPLES.keys()].map((it) => [it, titled(it)]) },
          {
            key: "name",
            label: "Name",
            required: true,
            placeholder: `e.g. ${EXAMPLES.get(kind)}`,
            offers: kind === "campaign" ? { kind: "campaigns" } : undefined,
            hint: kind === "creative" ? "Its campaign or DSP, a slash, and its ID" : undefined,
          },
          { key: "note", label: "Why", wide: true },
        ]}
      />
    </Dialog>
  );
}

export const BlockButton = (): VNode => (
  <Opener label="Emergency block" look="danger">
    {(close) => <BlockDialog onClose={close} />}
  </Opener>
);

interface Block {
  blocked: Record<string, string>;
  by: string;
  since: string;
  note: string;
}

export function Blocks(): VNode {
  const [loaded, { may }] = [useGet<Block[]>("/blocks", {}, 10), useSession()];
  const named = ({ blocked }: Block): [string, string] => Object.entries(blocked)[0] ?? ["", ""];
  function lift(block: Block): VNode {
    const [kind, name] = named(block);
    return (
      <Action
        label="Lift"
        about={`the block of ${name}`}
        warning="Its ads can serve again at once."
        run={() => change("DELETE", path`/blocks/${kind}/${name}`)}
      />
    );
  }
  return (
    <Card>
      <When loaded={loaded}>
        {(rows) => (
          <Table
            label="Emergency blocks"
            rows={rows}
            keyOf={(block) => named(block).join()}
            empty="Nothing is blocked."
            columns={[
              { name: "What", cell: (block) => titled(named(block)[0]) },
              { name: "Name", cell: (block) => named(block)[1] },
              { name: "By", cell: ({ by }) => by },
              { name: "Since", cell: ({ since }) => <Time at={since} /> },
              { name: "Why", look: "long", cell: ({ note }) => note },
              may("manager") && { name: "Actions", look: "buttons", cell: lift },
            ]}
          />
        )}
      </When>
    </Card>
  );
}
