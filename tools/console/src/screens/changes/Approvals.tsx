// Changes that wait for approval or their time, or run as a canary.
import { type VNode } from "preact";
import { useState } from "preact/hooks";
import { change, path } from "../../api/client";
import { useGet } from "../../api/hooks";
import { type Change, type Edit, type Page, type ReportRow } from "../../api/types";
import { Form } from "../../edit/Form";
import { counted, titled } from "../../format";
import { asText, type JsonObject } from "../../json";
import { Diff } from "../../parts/Diff";
import { Badge, Card, Facts, Message, Screen, Time, When, type Tone } from "../../parts/layout";
import { Action, Dialog, notify, Opener } from "../../parts/overlays";
import { PAGE, Pager, Table } from "../../parts/Table";
import { link, useRoute } from "../../route";
import { useSession } from "../../session";
import { figureOf, nameOf } from "../figures";

const TONES: Record<string, Tone> = {
  live: "good",
  waiting: "warn",
  scheduled: "warn",
  canary: "warn",
  failed: "bad",
  rolled_back: "bad",
};
const OPEN = ["waiting", "scheduled", "canary"];
const MOST_TOUCHED = 5;

export const State = ({ state }: { state: string }): VNode => <Badge tone={TONES[state]}>{titled(state)}</Badge>;
const touched = ({ touches }: Change): string =>
  [...touches.slice(0, MOST_TOUCHED), ...(touches.length > MOST_TOUCHED ? ["…"] : [])].join(", ");
const approvals = (it: Change): string =>
  it.approvals_needed ? `${it.approved_by.length} of ${it.approvals_needed}` : "";

/** The changes to one object that are still to come. */
export function Pending({ object }: { object: string }): VNode {
  const all = useGet<Page<Change>>("/changes", {}, 15).data?.items ?? [];
  return (
    <>
      {all
        .filter(({ state, touches }) => OPEN.includes(state) && touches.includes(object))
        .map(({ id, state, at, author }) => (
          <p key={id} class="note warn">
            <a href={link("change", { id })}>Change {id}</a> by {author}{" "}
            {{ waiting: "waits for approval", canary: "runs as a canary" }[state] ?? "is scheduled"}
            {at && (
              <>
                , to go live on <Time at={at} />
              </>
            )}
            . It fails if what it sets is changed before then.
          </p>
        ))}
    </>
  );
}

function Policy(): VNode | null {
  const [{ data }, { may }, [form, setForm]] = [
    useGet<{ low: number; high: number }>("/policy"),
    useSession(),
    useState<JsonObject>(),
  ];
  if (!data) return null;
  const value = form ?? data;
  const save = (): Promise<unknown> =>
    change("PUT", "/policy", { query: { low: asText(value.low), high: asText(value.high) } });
  const edit = may("admin") && (
    <Opener label="Change" about="the policy">
      {(close) => (
        <Dialog
          title="Approvals that a change needs"
          action="Save"
          onSubmit={save}
          onClose={() => (setForm(undefined), close())}
        >
          <Form
            value={value}
            onChange={setForm}
            fields={[
              { key: "low", label: "Of low risk", required: true },
              { key: "high", label: "Of high risk", required: true },
            ]}
          />
          <p class="hint">No one approves their own change, so there must be enough other managers.</p>
        </Dialog>
      )}
    </Opener>
  );
  return (
    <Card title="Policy" actions={edit}>
      <p>
        A change of up to 50 campaigns, advertisers and categories is of low risk, and needs{" "}
        {counted(data.low, "approval")}. Any other needs {data.high}.
      </p>
    </Card>
  );
}

export function Approvals(): VNode {
  const loaded = useGet<Page<Change>>("/changes", { after: useRoute().query.after, limit: PAGE }, 5);
  return (
    <>
      <Card>
        <When loaded={loaded}>
          {(page) => (
            <>
              <Table
                label="Changes"
                rows={page.items}
                empty="No change has had to wait. Those that need approval, are scheduled or run as a canary are listed here."
                columns={[
                  { name: "Change", cell: ({ id }) => <a href={link("change", { id })}>Change {id}</a> },
                  { name: "State", cell: State },
                  { name: "Approvals", cell: approvals },
                  { name: "By", cell: ({ author }) => author },
                  { name: "Goes live", cell: ({ at }) => <Time at={at} /> },
                  { name: "Edits", look: "long", cell: touched },
                  { name: "Note", look: "long", cell: ({ note }) => note },
                ]}
              />
              <Pager page={page} />
            </>
          )}
        </When>
      </Card>
      <Policy />
    </>
  );
}

type Evidence = { shards: number[]; seconds_left: number } & Record<"canary" | "others", Record<string, number | null>>;

const Canary = ({ shards, seconds_left, canary, others }: Evidence): VNode => (
  <Card
    title="The canary so far"
    hint={`It is on shard ${shards.join(", ")}, for ${seconds_left ? `another ${counted(Math.ceil(seconds_left / 60), "minute")}` : "as long as it takes to get enough requests"}.`}
  >
    <Table
      label="The canary beside the other shards"
      rows={[
        { ...canary, side: "Canary" },
        { ...others, side: "Others" },
      ]}
      empty=""
      columns={[
        { name: "Shards", cell: ({ side }) => side },
        ...["requests", "errors", "fill_rate", "rpm"].map((name) => ({
          name: nameOf(name),
          look: "figure" as const,
          cell: (row: ReportRow) => figureOf(row, name),
        })),
      ]}
    />
  </Card>
);

export function OneChange(): VNode {
  const [{ id = "" }, { may, caller }] = [useRoute().query, useSession()];
  const loaded = useGet<Change & { edits: Edit[]; canary: Evidence | null }>(path`/changes/${id}`, {}, 5);
  const { state = "", author, approved_by } = loaded.data ?? {};
  async function decide(how: string): Promise<void> {
    const { state, cause } = await change<Change>("POST", path`/changes/${id}/${how}`);
    notify(
      `Change ${id} is ${titled(state).toLowerCase()}${cause ? `: ${cause}` : "."}`,
      state === "failed" ? "bad" : "good",
    );
  }
  const isOwn = author === caller.name;
  const actions = may(isOwn ? "trafficker" : "manager") && (
    <>
      {state === "waiting" && !isOwn && !approved_by?.includes(caller.name) && (
        <Action label="Approve" look="main" run={() => decide("approve")} />
      )}
      {state === "canary" && may("manager") && (
        <Action label="Promote" look="main" warning="It goes live on every shard now." run={() => decide("promote")} />
      )}
      {OPEN.includes(state) && (
        <Action
          label={isOwn ? "Withdraw" : "Reject"}
          look="danger"
          warning="It will not go live."
          run={() => decide("reject")}
        />
      )}
    </>
  );
  return (
    <Screen
      title={`Change ${id}`}
      up={["Approvals", link("changes", { tab: "approvals" })]}
      badge={state && <State state={state} />}
      actions={actions}
    >
      <When loaded={loaded}>
        {(it) => (
          <>
            <Card>
              <Facts
                facts={[
                  ["By", it.author],
                  ["Proposed", <Time at={it.proposed} />],
                  ["Goes live", it.at && <Time at={it.at} />],
                  ["Risk", titled(it.risk)],
                  ["Approvals", [approvals(it), it.approved_by.join(", ")].filter(Boolean).join(": ")],
                  ["Became", it.version && <a href={link("version", { id: it.version })}>Version {it.version}</a>],
                  ["Why it is not live", it.cause && <Message text={it.cause} />],
                  ["Note", it.note],
                ]}
              />
              {state === "waiting" && author === caller.name && <p class="hint">Another manager must approve it.</p>}
            </Card>
            {it.canary && <Canary {...it.canary} />}
            <Card title="Edits">
              <Diff edits={it.edits} />
            </Card>
          </>
        )}
      </When>
    </Screen>
  );
}
