// One change to many campaigns, as one version.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { get, Refused, type Query } from "../../api/client";
import type { Listed, Page } from "../../api/types";
import type { Field } from "../../edit/fields";
import { FieldOf } from "../../edit/Form";
import { PACING, TIER } from "../../edit/kinds";
import { ChangeOptions, publish, readObject } from "../../edit/publish";
import { CAPS, FLIGHT, idsOf, LIMITS, PRICE, SCHEDULE, WHO } from "../../edit/terms";
import { counted } from "../../format";
import { asList, asText, same, withValue, type JsonObject, type Value } from "../../json";
import { Labelled, Select } from "../../parts/inputs";
import { Action, Dialog, notify, Opener } from "../../parts/overlays";

export const MOST_AT_ONCE = 5000;
const ATTEMPTS = 3;

/** IDs, or the list's filter. */
type Chosen = string[] | Query;

async function read(chosen: Chosen): Promise<Listed[]> {
  if (Array.isArray(chosen)) {
    const all = await Promise.all(chosen.map(async (id) => ({ id, object: await readObject("campaigns", id) })));
    return all.filter((it): it is Listed => !!it.object);
  }
  const all: Listed[] = [];
  for (let after: string | null = ""; after !== null;) {
    const page: Page<Listed> = await get("/campaigns", { ...chosen, after, limit: 1000 });
    all.push(...page.items);
    after = page.next;
  }
  return all;
}

/** Each is read just before, and again if someone comes between, so that their edits stay. */
export async function editEach(
  chosen: Chosen,
  edit: (campaign: JsonObject) => JsonObject,
  options?: JsonObject,
  attempt = 1,
): Promise<void> {
  const all = (await read(chosen)).map(({ id, object }) => ({
    kind: "campaigns",
    id,
    before: object,
    after: edit(object),
  }));
  const edits = all.filter(({ before, after }) => !same(before, after));
  if (!edits.length) return notify("That changes nothing.", "plain");
  await publish(edits, options).catch((error) => {
    if (error instanceof Refused && error.status === 409 && attempt < ATTEMPTS)
      return editEach(chosen, edit, options, attempt + 1);
    throw error;
  });
}

export const paused =
  (is: boolean) =>
  (campaign: JsonObject): JsonObject =>
    withValue(campaign, "paused", is || undefined);

interface Operation {
  name: string;
  field: Field;
  apply: (campaign: JsonObject, value: Value) => JsonObject;
}

const setting = (field: Field): Operation => ({
  name: `Set ${field.label.toLowerCase()}`,
  field,
  apply: (campaign, value) => withValue(campaign, field.key, value),
});
const without = (all: Value, some: Value): string[] =>
  asList(all)
    .map(asText)
    .filter((it) => !asList(some).includes(it));
const SLOTS = idsOf("slots", "Slots", { required: true, wide: true });

const OPERATIONS: Operation[] = [
  ...[
    ...FLIGHT.toReversed(),
    { ...PRICE, required: true },
    TIER,
    PACING,
    ...LIMITS,
    CAPS,
    ...SCHEDULE.fields.slice(FLIGHT.length),
    ...WHO.fields,
  ].map(setting),
  {
    name: "Add slots",
    field: SLOTS,
    apply: (it, slots) => ({ ...it, slots: [...asList(it.slots), ...without(slots, asList(it.slots).map(asText))] }),
  },
  { name: "Remove slots", field: SLOTS, apply: (it, slots) => ({ ...it, slots: without(it.slots, slots) }) },
];

function BulkEdit({ chosen, number, onDone, onClose }: Props & { onClose: () => void }): VNode {
  const [[name, setName], [value, setValue], [options, setOptions]] = [
    useState(""),
    useState<Value>(undefined),
    useState<JsonObject>({}),
  ];
  const operation = OPERATIONS.find((it) => it.name === name);
  const apply = (): Promise<void> => editEach(chosen, (it) => operation?.apply(it, value) ?? it, options).then(onDone);
  return (
    <Dialog title={`Edit ${counted(number, "campaign")}`} action="Apply" onSubmit={apply} onClose={onClose}>
      <Labelled label="Change">
        {(id) => (
          <Select
            id={id}
            required
            options={[["", "Choose…"], ...OPERATIONS.map(({ name }): [string, string] => [name, name])]}
            value={name}
            onChange={(it) => (setName(it), setValue(undefined))}
          />
        )}
      </Labelled>
      {operation && <FieldOf key={name} field={operation.field} value={value} onChange={setValue} />}
      {operation && value === undefined && !operation.field.required && (
        <p class="note warn">As it stands, this clears the setting in each of them.</p>
      )}
      <ChangeOptions value={options} onChange={setOptions} />
    </Dialog>
  );
}

interface Props {
  chosen: Chosen;
  number: number;
  onDone: () => void;
}

export const Bulk = (props: Props): VNode => (
  <div class="actions">
    <Action label="Pause" run={() => editEach(props.chosen, paused(true)).then(props.onDone)} />
    <Action label="Resume" run={() => editEach(props.chosen, paused(false)).then(props.onDone)} />
    <Opener label="Edit">{(close) => <BulkEdit {...props} onClose={close} />}</Opener>
  </div>
);
