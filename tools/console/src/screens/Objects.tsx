// Lists and editors for any kind of catalog object.
import type { ComponentChildren as Children, VNode } from "preact";
import { useGet, useLoad } from "../api/hooks";
import type { Listed, Page } from "../api/types";
import { Editor, hasDraft } from "../edit/Editor";
import { KINDS } from "../edit/kinds";
import type { Kind } from "../edit/kinds/kind";
import { GENERAL } from "../edit/kinds/settings";
import { objectOf, publish, readObject, SETTINGS } from "../edit/publish";
import { titled } from "../format";
import { isOn, asList, asText, isObject, member, type JsonObject, type Value } from "../json";
import { UrlText } from "../parts/inputs";
import { Badge, Card, Empty, Screen, Tabs, When } from "../parts/layout";
import { Action } from "../parts/overlays";
import { PAGE, Pager, Table, type Column } from "../parts/Table";
import { backTo, go, here, link, linkTo, useRoute } from "../route";
import { OWN_CAMPAIGNS, useSession } from "../session";
import { Pending } from "./changes/Approvals";
import { Versions } from "./changes/Versions";
import { Files } from "./Files";
import { SlotTag } from "./SlotTag";

const MOST_LETTERS = 90;

function summary(value: Value): string {
  if (isObject(value))
    return Object.entries(value)
      .map(([key, inner]) => `${key}: ${summary(inner)}`)
      .join(", ");
  return Array.isArray(value) ? asList(value).map(summary).join(", ") : asText(value);
}

export const clipped = (value: Value): string =>
  summary(value).replace(new RegExp(`^(.{${MOST_LETTERS}}).+`, "su"), "$1…");

function kindOf(name: string): Kind {
  const kind = KINDS.get(name);
  if (!kind) throw new Error(`a catalog has no \`${name}\``);
  return kind;
}

function useMayEdit(kind: string): boolean {
  return useSession().may(kindOf(kind).editor ?? "manager", kind === "campaigns" ? OWN_CAMPAIGNS : []);
}

export function NewButton({ kind }: { kind: string }): VNode | null {
  return useMayEdit(kind) ? (
    <a class="button main" href={linkTo(kind, "")}>
      New {kindOf(kind).names[1]}
    </a>
  ) : null;
}

/** The kinds that share a screen. */
export function KindTabs({
  screen,
  current,
  first = [],
}: {
  screen: string;
  current: string;
  first?: [string, string, boolean][];
}): VNode {
  const kinds = [...KINDS].filter(([, kind]) => kind.screen === screen);
  return (
    <Tabs
      label="Kinds"
      tabs={[
        ...first,
        ...kinds.map(([kind, { names }]): [string, string, boolean] => [
          names[0],
          link(screen, { tab: kind }),
          kind === current,
        ]),
      ]}
    />
  );
}

export function ObjectList({ kind, more = [] }: { kind: string; more?: Column<Listed>[] }): VNode {
  const [{ names, columns, purpose }, { search, after }] = [kindOf(kind), useRoute().query];
  const loaded = useGet<Page<Listed>>(`/objects/${kind}`, { search, after, limit: PAGE });
  const ofKey = (key: string): Column<Listed> | false =>
    !!loaded.data?.items.some(({ object }) => member(object, key)) && {
      name: key === "floor_cpm" ? "Floor CPM" : titled(key),
      cell: ({ object }) =>
        key === "paused" ? isOn(object.paused) && <Badge>Paused</Badge> : clipped(member(object, key)),
    };
  return (
    <Card>
      {(search || !!loaded.data?.total || loaded.isStale) && (
        <div class="toolbar">
          <UrlText name="search" type="search" label="Search" placeholder="Search" />
        </div>
      )}
      <When loaded={loaded}>
        {(page) => (
          <>
            <Table
              label={names[0]}
              rows={page.items}
              keyOf={({ id }) => id}
              empty={search ? "Nothing matches." : `None yet. ${purpose}`}
              columns={[
                { name: "ID", cell: ({ id }) => <a href={linkTo(kind, id)}>{id}</a> },
                ...columns.map(ofKey),
                ...more,
              ]}
            />
            <Pager page={page} />
          </>
        )}
      </When>
    </Card>
  );
}

export function Rules(): VNode {
  const { tab = "rules" } = useRoute().query;
  return (
    <Screen title="Rules" actions={<NewButton kind={tab} />}>
      <KindTabs screen="rules" current={tab} />
      <ObjectList key={tab} kind={tab} />
    </Screen>
  );
}

export function Settings(): VNode {
  const [{ tab }, { may }] = [useRoute().query, useSession()];
  const loaded = useGet<JsonObject>("/settings");
  return (
    <Screen title="Settings" actions={tab && tab !== "files" && <NewButton kind={tab} />}>
      <KindTabs
        screen="settings"
        current={tab ?? ""}
        first={[
          ["General", link("settings"), !tab],
          ["Files", link("settings", { tab: "files" }), tab === "files"],
        ]}
      />
      {tab === "files" ? (
        <Files />
      ) : tab ? (
        <ObjectList key={tab} kind={tab} />
      ) : (
        <When loaded={loaded}>
          {(live) => <Editor subject={SETTINGS} live={live} sections={GENERAL} mayEdit={may("manager")} />}
        </When>
      )}
    </Screen>
  );
}

interface ObjectProps {
  kind: string;
  /** Tabs of its own, by their names in the URL. The first is where it opens. */
  tabs?: Record<string, [string, (live: JsonObject) => Children]>;
  badge?: Children;
  actions?: (live: JsonObject, mayEdit: boolean) => Children;
  /** What a copy has besides its ID. */
  copied?: JsonObject;
}

/** The URL has its `id`, or for a new one perhaps the ID of one to `copy`. */
export function ObjectScreen({ kind, tabs = {}, badge, actions, copied }: ObjectProps): VNode {
  const [{ names, sections, screen, initial }, mayEdit, { may, caller }] = [
    kindOf(kind),
    useMayEdit(kind),
    useSession(),
  ];
  const { id, copy, tab = Object.keys(tabs)[0] ?? "settings" } = useRoute().query;
  const source = id ?? copy;
  const loaded = useLoad(`${source}`, async () => ({
    live: source === undefined ? undefined : await readObject(kind, source),
  }));
  const [live, list] = [loaded.data?.live, backTo(screen, kind === screen ? undefined : kind)];
  const editor = (live?: JsonObject, initial?: JsonObject): VNode => (
    <Editor
      subject={objectOf(kind, id, source)}
      {...{ live, initial, sections, mayEdit }}
      onSaved={(saved, isLive) => id === undefined && go(isLive ? linkTo(kind, asText(saved.id).trim()) : list)}
    />
  );
  if (id === undefined) {
    const own = caller.scope ? { advertiser: caller.scope[1] } : {};
    return (
      <Screen title={copy ? `Copy of ${copy}` : `New ${names[1]}`} up={[names[0], list]}>
        <When loaded={loaded}>
          {({ live }) =>
            editor(undefined, live ? { ...live, id: `${copy}_copy`, ...copied } : { id: "", ...own, ...initial })
          }
        </When>
      </Screen>
    );
  }
  const all: ObjectProps["tabs"] = {
    ...tabs,
    settings: ["Settings", editor],
    ...(may("viewer") && { history: ["History", () => <Versions object={`${kind}/${id}`} />] }),
  };
  const remove = (): Promise<void> => publish([{ kind, id, before: live ?? null, after: null }]).then(() => go(list));
  const buttons = live && (
    <>
      {actions?.(live, mayEdit)}
      {mayEdit && (
        <a class="button" href={linkTo(kind, "", { copy: id })}>
          Copy
        </a>
      )}
      {mayEdit && (
        <Action
          label="Delete"
          about={id}
          look="danger"
          warning="It stops at once. Its reports are kept, and a rollback under Changes brings it back."
          run={remove}
        />
      )}
    </>
  );
  return (
    <Screen title={id} up={[names[0], list]} badge={badge} actions={buttons}>
      {may("viewer") && <Pending object={`${kind}/${id}`} />}
      <Tabs
        label={`Parts of the ${names[1]}`}
        tabs={Object.entries(all).map(([key, [name]]) => [name, here({ tab: key, after: "" }), key === tab])}
      />
      <When loaded={loaded}>
        {({ live }) =>
          live || tab === "history" || (tab === "settings" && hasDraft(caller.name, objectOf(kind, id))) ? (
            new Map(Object.entries(all)).get(tab)?.[1](live as JsonObject)
          ) : (
            <Empty>There is no such {names[1]}. It may have been deleted.</Empty>
          )
        }
      </When>
    </Screen>
  );
}

export function OneObject(): VNode {
  const { kind = "", id = "" } = useRoute().query;
  return (
    <ObjectScreen
      kind={kind}
      tabs={kind === "slots" ? { tag: ["Tag and traffic", (slot) => <SlotTag id={id} slot={slot} />] } : {}}
    />
  );
}
