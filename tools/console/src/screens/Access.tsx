// Who may do what, and who did.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { change, path } from "../api/client";
import { useGet } from "../api/hooks";
import { ROLES, type Page, type Role } from "../api/types";
import { Form } from "../edit/Form";
import { titled } from "../format";
import { asText, type JsonObject } from "../json";
import { Code } from "../parts/Code";
import { Badge, Card, Facts, Screen, Tabs, Time, When } from "../parts/layout";
import { Action, Dialog, Opener } from "../parts/overlays";
import { PAGE, Pager, Table } from "../parts/Table";
import { link, useRoute } from "../route";
import { ANY_SCOPE, useSession } from "../session";

/** Each may also do all that those before it may. */
const RIGHTS: Record<Role, string> = {
  monitor: "Sees live traffic and shards",
  viewer: "Sees reports, the catalog and its history",
  trafficker: "Edits campaigns, uploads audiences, explains requests, and blocks ads",
  manager: "Edits all of the catalog, approves, rolls back, and lifts blocks",
  operator: "Drains and rebalances shards, and upgrades",
  admin: "Keeps tokens, secrets and the approval policy, and reads the audit log",
};

function NewToken(): VNode {
  const [[form, setForm], [issued, setIssued]] = [useState<JsonObject>({ role: "trafficker" }), useState("")];
  const [role, scope] = [asText(form.role) as Role, asText(form.scope)];
  const mayLimit = role === "viewer" || role === "trafficker";
  async function issue(): Promise<void> {
    const query = { role, expires: asText(form.expires), ...(mayLimit && scope && { [scope]: asText(form.of) }) };
    setIssued((await change<{ token: string }>("PUT", path`/tokens/${asText(form.name).trim()}`, { query })).token);
    setForm({ role });
  }
  return (
    <>
      <Opener label="New token" look="main">
        {(close) => (
          <Dialog title="New token" action="Issue" onSubmit={issue} onClose={close}>
            <Form
              value={form}
              onChange={setForm}
              fields={[
                { key: "name", label: "Name", required: true, hint: "Of the person or program" },
                {
                  key: "role",
                  label: "Role",
                  type: "select",
                  options: ROLES.map((it) => [it, titled(it)]),
                  hint: RIGHTS[role],
                },
                ...(mayLimit
                  ? [
                      {
                        key: "scope",
                        label: "Limited to",
                        type: "select" as const,
                        options: ["", ...ANY_SCOPE].map((it): [string, string] => [
                          it,
                          it ? `One ${it === "dsp" ? "DSP" : it}` : "Nothing",
                        ]),
                      },
                    ]
                  : []),
                ...(mayLimit && scope
                  ? [{ key: "of", label: `${titled(scope)} ID`, required: true, offers: { kind: `${scope}s` } }]
                  : []),
                { key: "expires", label: "Expires after", placeholder: "e.g. 90d", hint: "Empty for never" },
              ]}
            />
          </Dialog>
        )}
      </Opener>
      {issued && (
        <Dialog title="The token is shown only now" onClose={() => setIssued("")}>
          <Code label="Token" text={issued} />
          <Code
            label="Link that signs in"
            text={`${location.origin}${location.pathname}#token=${encodeURIComponent(issued)}`}
          />
        </Dialog>
      )}
    </>
  );
}

function Tokens(): VNode {
  const loaded =
    useGet<{ name: string; role: Role; scope: JsonObject | null; created: string; expires: string | null }[]>(
      "/tokens",
    );
  const warning = "Whoever has it is signed out, and their waiting changes are rejected.";
  return (
    <Card title="Tokens" actions={<NewToken />}>
      <When loaded={loaded}>
        {(rows) => (
          <Table
            label="Tokens"
            rows={rows}
            keyOf={({ name }) => name}
            empty="There is only the server's own. Give each person a token, so that the history says who did what."
            columns={[
              { name: "Name", cell: ({ name }) => name },
              { name: "Role", cell: ({ role }) => titled(role) },
              {
                name: "Limited to",
                cell: ({ scope }) => Object.entries(scope ?? {}).map(([kind, id]) => `${kind} ${asText(id)}`),
              },
              { name: "Issued", cell: ({ created }) => <Time at={created} /> },
              { name: "Expires", cell: ({ expires }) => (expires ? <Time at={expires} /> : "Never") },
              {
                name: "Actions",
                look: "buttons",
                cell: ({ name }) => (
                  <Action
                    label="Revoke"
                    about={name}
                    look="danger"
                    warning={warning}
                    run={() => change("DELETE", path`/tokens/${name}`)}
                  />
                ),
              },
            ]}
          />
        )}
      </When>
    </Card>
  );
}

function Audit(): VNode {
  const loaded = useGet<Page<{ time: string; by: string; call: string; status: number; made: string | null }>>(
    "/audit",
    { after: useRoute().query.after, limit: PAGE },
  );
  const made = (text: string): VNode => (
    <a href={link(text.split(" ")[0] ?? "", { id: text.split(" ")[1] })}>{titled(text)}</a>
  );
  return (
    <Card>
      <When loaded={loaded}>
        {(page) => (
          <>
            <Table
              label="Audit log"
              rows={page.items}
              empty="No one has changed anything yet."
              columns={[
                { name: "When", cell: ({ time }) => <Time at={time} /> },
                { name: "By", cell: ({ by }) => by },
                { name: "Call", look: "long", cell: ({ call }) => <code>{call}</code> },
                {
                  name: "Outcome",
                  cell: (it) =>
                    it.made ? made(it.made) : it.status < 300 ? "Done" : <Badge tone="bad">Refused, {it.status}</Badge>,
                },
              ]}
            />
            <Pager page={page} />
          </>
        )}
      </When>
    </Card>
  );
}

export function Access(): VNode {
  const [{ caller, may }, { tab }] = [useSession(), useRoute().query];
  return (
    <Screen title="Access">
      {may("admin") && (
        <Tabs
          label="Parts of access"
          tabs={[
            ["Tokens and roles", link("access"), !tab],
            ["Audit log", link("access", { tab: "audit" }), !!tab],
          ]}
        />
      )}
      {tab && may("admin") ? (
        <Audit />
      ) : (
        <>
          {may("admin") && <Tokens />}
          <Card title="Roles" hint="Each may also do all that those above it may.">
            <Facts
              facts={[
                ["You are", caller.name],
                ["Your role", titled(caller.role)],
                ["Limited to", caller.scope?.join(" ")],
              ]}
            />
            <Table
              isDense
              label="Roles"
              rows={[...ROLES]}
              empty=""
              columns={[
                { name: "Role", cell: titled },
                { name: "Rights", look: "long", cell: (role) => RIGHTS[role] },
              ]}
            />
          </Card>
        </>
      )}
    </Screen>
  );
}
