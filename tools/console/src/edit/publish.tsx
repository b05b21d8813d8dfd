// Sends edits to the server, and tells of what became of them.
import type { VNode } from "preact";
import { change, get, path, unlessMissing, type Query } from "../api/client";
import type { Edit, Published } from "../api/types";
import { asText, keysOf, member, same, type JsonObject } from "../json";
import { notify } from "../parts/overlays";
import { Form } from "./Form";
import type { Field } from "./fields";

const MOST_FAULTS = 10;

function announce({ version, change, faults }: Published): void {
  const of = (severity: string): string[] =>
    faults
      .filter((it) => it.severity === severity)
      .map((it) => it.message)
      .slice(0, MOST_FAULTS);
  if (!change && version === null) throw new Error(of("error").join("\n"));
  const waits = { waiting: "waits for approval", scheduled: "is scheduled" }[change?.state ?? ""] ?? "runs as a canary";
  notify(change ? `Change ${change.id} ${waits}. Follow it under Changes.` : `Version ${version} is live.`);
  of("warning").forEach((warning) => notify(warning, "warn"));
}

const asQuery = (options: JsonObject): Query =>
  Object.fromEntries(Object.entries(options).map(([key, value]) => [key, asText(value)]));

/** `options` are those of `ChangeOptions`. */
export async function propose(route: string, body: unknown, options: JsonObject = {}): Promise<Published> {
  const published = await change<Published>("POST", route, { body, query: asQuery(options) });
  announce(published);
  return published;
}

export const publish = (edits: Edit[], options?: JsonObject): Promise<Published> => propose("/edits", edits, options);

const OPTIONS: Field[] = [
  { key: "note", label: "Note", hint: "Why, for the history" },
  { key: "at", label: "Go live", type: "moment", hint: "Empty for now" },
  { key: "canary", label: "Canary shards", hint: "Try it on so many first. No other edit can be saved meanwhile" },
];
const OF_A_CANARY: Field[] = [
  { key: "canary_for", label: "For", placeholder: "10m" },
  {
    key: "tolerance",
    label: "Tolerance",
    placeholder: "10%",
    hint: "It is rolled back if fill or revenue fall by more",
  },
];

export const ChangeOptions = (props: { value: JsonObject; onChange: (value: JsonObject) => void }): VNode => (
  <Form fields={props.value.canary ? [...OPTIONS, ...OF_A_CANARY] : OPTIONS} {...props} />
);

/** What an editor works on. */
export interface Subject {
  /** What its draft is kept under. */
  key: string;
  read: (draft: JsonObject) => Promise<JsonObject | undefined>;
  edits: (before: JsonObject | undefined, after: JsonObject) => Edit[];
}

export const readObject = (kind: string, id: string): Promise<JsonObject | undefined> =>
  get<JsonObject>(path`/objects/${kind}/${id}`).catch(unlessMissing);

/** Without an `id` it is a new one. */
export function objectOf(kind: string, id: string | undefined, key = id ?? ""): Subject {
  const idOf = (draft: JsonObject): string => id ?? asText(draft.id).trim();
  return {
    key: `${kind}/${id === undefined ? "new" : "old"}/${key}`,
    read: (draft) => readObject(kind, idOf(draft)),
    edits: (before, after) => [{ kind, id: idOf(after), before: before ?? null, after }],
  };
}

export const SETTINGS: Subject = {
  key: "settings",
  read: () => get("/settings"),
  edits: (before, after) =>
    keysOf(before, after)
      .map((kind) => ({ kind, id: null, before: member(before, kind) ?? null, after: member(after, kind) ?? null }))
      .filter((edit) => !same(edit.before, edit.after)),
};
