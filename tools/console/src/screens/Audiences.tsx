// Lists of devices: uploading them, and how they overlap.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, change, get } from "../api/client";
import { useGet, useLoad } from "../api/hooks";
import type { Counts, Listed, Page } from "../api/types";
import { Form } from "../edit/Form";
import { publish, readObject } from "../edit/publish";
import { count, counted, percent, titled } from "../format";
import { asText, type JsonObject } from "../json";
import { Bars } from "../parts/Chart";
import { Check, Labelled, Select, UrlText } from "../parts/inputs";
import { Badge, Card, Message, Screen, Time, When } from "../parts/layout";
import { Action, Dialog, notify, Opener } from "../parts/overlays";
import { Table } from "../parts/Table";
import { linkTo, useRoute } from "../route";
import { useSession } from "../session";

const MOST_SHOWN = 200;

interface Audience {
  id: string;
  kind: string;
  state: "ready" | "missing" | "withdrawn";
  updated: string | null;
  import: {
    ids: number;
    duplicates: number;
    rejected: number;
    first_rejects: { line: number; cause: string }[];
  } | null;
  loading: { stage: string; bytes: number; total_bytes: number | null } | null;
  error: string | null;
  warning: string | null;
}

/** Campaigns can name a list only once the catalog has it. */
async function declare({ id, warning, kind }: Audience): Promise<void> {
  if (kind !== "list" || !warning || (await readObject("audiences", id))) return;
  await publish([{ kind: "audiences", id, before: null, after: { id, source: "upload" } }]);
}

function Upload({ id, known, onClose }: { id?: string; known: string[]; onClose: () => void }): VNode {
  const [[form, setForm], [file, setFile], [sent, setSent]] = [
    useState<JsonObject>({ id }),
    useState<File>(),
    useState<number>(),
  ];
  const [stop] = useState(() => new AbortController());
  async function upload(): Promise<void> {
    const query = { id: asText(form.id), column: asText(form.column) };
    setSent(0);
    const list = await change<Audience>("POST", "/audiences/upload", {
      query,
      body: file,
      onProgress: setSent,
      signal: stop.signal,
    }).finally(() => setSent(undefined));
    await declare(list);
    const { ids = 0, rejected = 0 } = list.import ?? {};
    notify(
      `\`${list.id}\` has ${counted(ids, "ID")}.${rejected ? ` ${counted(rejected, "row")} could not be used.` : ""}`,
      rejected ? "warn" : "good",
    );
  }
  function choose(file: File | undefined): void {
    setFile(file);
    if (file && !form.id)
      setForm({
        ...form,
        id: file.name
          .split(".")[0]
          ?.toLowerCase()
          .replace(/[^\p{L}\p{N}]+/gu, "_"),
      });
  }
  const isReplacing = known.includes(asText(form.id).trim().toLowerCase());
  return (
    <Dialog
      title="Upload a list"
      action={isReplacing ? "Replace" : "Upload"}
      onSubmit={upload}
      onClose={() => (stop.abort(), onClose())}
    >
      <Labelled label="File" hint="Text, CSV or XLSX, also zipped, with device IDs that are raw, MD5 or SHA-256">
        {(id) => <input id={id} type="file" required onChange={(event) => choose(event.currentTarget.files?.[0])} />}
      </Labelled>
      <Form
        value={form}
        onChange={setForm}
        fixed={id && "id"}
        fields={[
          { key: "id", label: "Audience ID", required: true },
          { key: "column", label: "Column of IDs", placeholder: "Found by itself" },
        ]}
      />
      {isReplacing && <p class="note warn">The file takes the place of all that this audience has now.</p>}
      {sent !== undefined && (
        <Labelled label={sent < 1 ? `Sending, ${percent(sent)}` : "Reading"}>
          {(id) => (sent < 1 ? <progress id={id} value={sent} /> : <progress key="reading" id={id} />)}
        </Labelled>
      )}
    </Dialog>
  );
}

function Overlap({ lists, known }: { lists: string[]; known: string[] }): VNode {
  const loaded = useLoad(JSON.stringify(lists), () =>
    call<{ sizes: Counts; in_all: number; in_any: number }>("POST", "/audiences/overlap", { body: { of: lists } }),
  );
  const [[form, setForm], [operation, setOperation], { may }] = [
    useState<JsonObject>({}),
    useState("intersection"),
    useSession(),
  ];
  async function derive(): Promise<void> {
    const id = asText(form.id).trim().toLowerCase();
    if (known.includes(id)) throw new Error(`There is an audience \`${id}\` already; choose another ID`);
    await declare(await change("POST", "/audiences/derive", { body: { id, of: lists, operation } }));
  }
  const combine = may("trafficker") && (
    <Opener label="Combine">
      {(close) => (
        <Dialog title="Make a list from these" action="Make it" onSubmit={derive} onClose={close}>
          <Form value={form} onChange={setForm} fields={[{ key: "id", label: "Audience ID", required: true }]} />
          <Labelled label="With the devices that are">
            {(id) => (
              <Select
                id={id}
                value={operation}
                onChange={setOperation}
                options={[
                  ["intersection", "On all of them"],
                  ["union", "On any of them"],
                  ["difference", `Only on ${lists[0]}`],
                ]}
              />
            )}
          </Labelled>
        </Dialog>
      )}
    </Opener>
  );
  return (
    <Card title="Overlap" actions={combine}>
      <When loaded={loaded}>
        {({ sizes, in_all, in_any }) => (
          <Bars
            format={count}
            empty=""
            rows={[
              ["On any of them", in_any],
              ...Object.entries(sizes),
              [`On all of them (${percent(in_all / (in_any || 1))})`, in_all],
            ]}
          />
        )}
      </When>
    </Card>
  );
}

function State({ list: { loading, state, error, warning } }: { list: Audience }): VNode {
  if (loading)
    return (
      <span class="joined">
        {titled(loading.stage)}{" "}
        <progress
          aria-label="Loading"
          {...(loading.total_bytes ? { value: loading.bytes / loading.total_bytes } : {})}
        />
      </span>
    );
  return (
    <>
      <Badge tone={error ? "bad" : state === "ready" ? "good" : "warn"}>
        {error ? "Failed" : state === "missing" ? "Not loaded" : titled(state)}
      </Badge>{" "}
      <small>
        <Message text={error ?? warning ?? ""} />
      </small>
    </>
  );
}

function Rejects({ list }: { list: Audience }): VNode | null {
  if (!list.import?.rejected) return null;
  const { rejected, first_rejects } = list.import;
  return (
    <Opener label={count(rejected)} about={`rejected rows of ${list.id}`}>
      {(close) => (
        <Dialog title={`The first rejected rows of ${list.id}`} onClose={close}>
          <Table
            label="Rejected rows"
            rows={first_rejects}
            empty=""
            columns={[
              { name: "Line", cell: (it) => it.line },
              { name: "Cause", look: "long", cell: (it) => <Message text={it.cause} /> },
            ]}
          />
        </Dialog>
      )}
    </Opener>
  );
}

export function Audiences(): VNode {
  const [{ may }, { search = "" }, [chosen, setChosen]] = [useSession(), useRoute().query, useState<string[]>([])];
  const loaded = useGet<Audience[]>("/audiences", {}, 2);
  const declared = useGet<Page<Listed>>("/objects/audiences", { search, limit: 1000 }, 10).data?.items;
  const entryOf = (id: string, all = declared): Listed | undefined => all?.find((it) => it.id.toLowerCase() === id);
  const known = loaded.data?.map(({ id }) => id) ?? [];
  async function remove(id: string): Promise<void> {
    const { items } = await get<Page<Listed>>("/objects/audiences", { search: id, limit: 1000 });
    const entry = entryOf(id, items);
    // This is refused while a campaign names it, and then its devices must stay.
    if (entry && (await publish([{ kind: "audiences", id: entry.id, before: entry.object, after: null }])).change)
      return;
    await change("POST", "/audiences/delete", { query: { id } });
  }
  const buttons = (list: Audience): VNode => {
    const [{ id }, source] = [list, entryOf(list.id)?.object.source ?? "upload"];
    return (
      <div class="actions">
        {source === "upload" ? (
          <Opener label="Replace" about={id}>
            {(close) => <Upload id={id} known={known} onClose={close} />}
          </Opener>
        ) : (
          <Action label="Read again" about={id} run={() => change("POST", "/audiences/refresh", { query: { id } })} />
        )}
        {list.kind === "list" && may("manager") && (
          <Action
            label="Delete"
            about={id}
            look="danger"
            warning="Its devices are deleted for good. No rollback brings them back."
            run={() => remove(id)}
          />
        )}
      </div>
    );
  };
  const actions = may("trafficker") && (
    <>
      {may("manager") && (
        <a class="button" href={linkTo("audiences", "")}>
          Add from a URL
        </a>
      )}
      <Opener label="Upload a list" look="main">
        {(close) => <Upload known={known} onClose={close} />}
      </Opener>
    </>
  );
  const compared = chosen.filter((id) => known.includes(id));
  return (
    <Screen title="Audiences" actions={actions}>
      <Card>
        {known.length > 1 && (
          <div class="toolbar">
            <UrlText name="search" type="search" label="Search" placeholder="Search" />
            <span class="hint">Tick two or more to see their overlap.</span>
          </div>
        )}
        <When loaded={loaded}>
          {(all) => {
            const found = all.filter(({ id }) => id.includes(search.trim().toLowerCase()));
            return (
              <>
                <Table
                  label="Audiences"
                  rows={found.slice(0, MOST_SHOWN)}
                  keyOf={({ id }) => id}
                  empty={
                    search
                      ? "Nothing matches."
                      : "None yet. An audience is a list of devices that campaigns can target or exclude."
                  }
                  columns={[
                    {
                      name: "Compare",
                      look: "buttons",
                      cell: ({ id, kind }) =>
                        kind === "list" && (
                          <Check
                            label={`Compare ${id}`}
                            value={chosen.includes(id)}
                            onChange={(is) => setChosen(is ? [...chosen, id] : chosen.filter((it) => it !== id))}
                          />
                        ),
                    },
                    {
                      name: "ID",
                      cell: ({ id }) =>
                        entryOf(id) ? <a href={linkTo("audiences", entryOf(id)?.id ?? id)}>{id}</a> : id,
                    },
                    { name: "State", look: "long", cell: (list) => <State list={list} /> },
                    { name: "Devices", look: "figure", cell: (list) => count(list.import?.ids) },
                    all.some((list) => list.import?.rejected) && {
                      name: "Rejected rows",
                      look: "figure",
                      cell: (list) => <Rejects list={list} />,
                    },
                    { name: "Updated", cell: ({ updated }) => <Time at={updated} /> },
                    may("trafficker") && { name: "Actions", look: "buttons", cell: buttons },
                  ]}
                />
                {found.length > MOST_SHOWN && (
                  <p class="hint">
                    These are the first {MOST_SHOWN} of {count(found.length)}. Search for others.
                  </p>
                )}
              </>
            );
          }}
        </When>
      </Card>
      {compared.length > 1 && <Overlap lists={compared} known={known} />}
    </Screen>
  );
}
