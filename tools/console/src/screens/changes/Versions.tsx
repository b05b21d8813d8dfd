// The catalog's history, and going back in it.
import { type VNode } from "preact";
import { useState } from "preact/hooks";
import { callForText, path } from "../../api/client";
import { useGet } from "../../api/hooks";
import { type Edit, type Page, type Version } from "../../api/types";
import { KINDS } from "../../edit/kinds";
import { ChangeOptions, propose, publish } from "../../edit/publish";
import { type JsonObject } from "../../json";
import { download } from "../../parts/Code";
import { Diff } from "../../parts/Diff";
import { Card, Facts, Screen, Time, When } from "../../parts/layout";
import { Action, Dialog, Opener } from "../../parts/overlays";
import { PAGE, Pager, Table } from "../../parts/Table";
import { go, link, useRoute } from "../../route";
import { useSession } from "../../session";
import { State } from "./Approvals";

export function Versions({ object }: { object?: string }): VNode {
  const loaded = useGet<Page<Version>>("/versions", { object, after: useRoute().query.after, limit: PAGE }, 10);
  return (
    <Card>
      <When loaded={loaded}>
        {(page) => (
          <>
            <Table
              label="Versions"
              rows={page.items}
              empty="No version lists an edit of it."
              columns={[
                {
                  name: "Version",
                  cell: ({ number, state }) => (
                    <>
                      <a href={link("version", { id: number })}>Version {number}</a>{" "}
                      {state !== "past" && <State state={state} />}
                    </>
                  ),
                },
                { name: "When", cell: ({ created }) => <Time at={created} /> },
                { name: "By", cell: ({ author }) => author },
                { name: "Edits", look: "long", cell: ({ touches }) => touches.join(", ") },
                { name: "Note", look: "long", cell: ({ note }) => note },
              ]}
            />
            <Pager page={page} />
          </>
        )}
      </When>
    </Card>
  );
}

function Undoing({
  label,
  warning,
  run,
}: {
  label: string;
  warning: string;
  run: (options: JsonObject) => Promise<unknown>;
}): VNode {
  const [options, setOptions] = useState<JsonObject>({});
  return (
    <Opener label={label}>
      {(close) => (
        <Dialog
          title={`${label}?`}
          action={label.startsWith("Undo") ? "Undo" : "Roll back"}
          isRisky
          onSubmit={() => run(options).then(() => go(link("changes")))}
          onClose={close}
        >
          <p>{warning}</p>
          <ChangeOptions value={options} onChange={setOptions} />
        </Dialog>
      )}
    </Opener>
  );
}

export function OneVersion(): VNode {
  const [{ id = "" }, { may, catalog_version }] = [useRoute().query, useSession()];
  const loaded = useGet<Version & { edits: Edit[] }>(path`/versions/${id}`);
  const { state, edits = [], has_more_edits } = loaded.data ?? {};
  async function save(): Promise<void> {
    const text = await callForText("GET", path`/versions/${id}/export`);
    download(`catalog-${id}.${text.trimStart().startsWith("{") ? "json" : "yaml"}`, text);
  }
  const reversed = edits.map((edit) => ({ ...edit, before: edit.after, after: edit.before })).reverse();
  const actions = loaded.data && (
    <>
      <Action label="Download" run={save} />
      {may(edits.every(({ kind }) => KINDS.get(kind)?.editor) ? "trafficker" : "manager") &&
        !!edits.length &&
        !has_more_edits && (
          <Undoing
            label="Undo this version"
            warning="Only the edits below are undone, as a new version. It is refused if what they touch has changed since."
            run={(options) => publish(reversed, { note: `undo version ${id}`, ...options })}
          />
        )}
      {may("manager") && state !== "live" && (
        <Undoing
          label="Roll back to this version"
          warning={`The whole catalog becomes what it was in version ${id}. That undoes every edit since, up to version ${catalog_version}.`}
          run={(options) => propose(path`/versions/${id}/rollback`, undefined, { ...options, base: catalog_version })}
        />
      )}
    </>
  );
  return (
    <Screen
      title={`Version ${id}`}
      up={["Changes", link("changes")]}
      badge={state && state !== "past" && <State state={state} />}
      actions={actions}
    >
      <When loaded={loaded}>
        {({ author, created, note }) => (
          <>
            <Card>
              <Facts
                facts={[
                  ["By", author],
                  ["When", <Time at={created} />],
                  ["Note", note],
                ]}
              />
            </Card>
            <Card
              title="Edits"
              hint={has_more_edits ? "Only the first are listed. Download it to see all." : undefined}
            >
              <Diff edits={edits} />
            </Card>
          </>
        )}
      </When>
    </Screen>
  );
}
