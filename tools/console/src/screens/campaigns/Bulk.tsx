// One change to many campaigns, as one version.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Refused } from "../../api/client";
import type { Edit } from "../../api/types";
import type { Field } from "../../edit/fields";
import { FieldOf } from "../../edit/Form";
import { PACING, TIER } from "../../edit/kinds/campaigns";
import { ChangeOptions, publish, readObject } from "../../edit/publish";
import { CAPS, FLIGHT, idsOf, LIMITS, PRICE, SCHEDULE, WHO } from "../../edit/terms";
import { counted } from "../../format";
import { asObject, keysOf, member, asList, asText, same, withValue, type JsonObject, type Value } from "../../json";
import { Labelled, Select } from "../../parts/inputs";
import { Action, Dialog, notify, Opener } from "../../parts/overlays";

/** A version lists no more edits, and could not be undone by itself. */
export const MOST_AT_ONCE = 1000;
const ATTEMPTS = 3;
const READ_AT_ONCE = 100;

/** Only the keys that differ are sent, so that thousands fit in one call. */
async function editOf(id: string, edit: (campaign: JsonObject) => JsonObject): Promise<Edit[]> {
  const before = await readObject("campaigns", id);
  const after = before && edit(before);
  const keys = keysOf(before, after).filter((key) => !same(member(before, key), member(after, key)));
  const part = (whole: Value): JsonObject => Object.fromEntries(keys.map((key) => [key, asObject(whole)[key]]));
  return keys.length ? [{ kind: "campaigns", id, partial: true, before: part(before), after: part(after) }] : [];
}

/** Each is read just before, and again if someone comes between, so that their edits stay. */
export async function editEach(
  chosen: string[],
  edit: (campaign: JsonObject) => JsonObject,
  options?: JsonObject,
  attempt = 1,
): Promise<void> {
  const edits: Edit[] = [];
  for (let at = 0; at < chosen.length; at += READ_AT_ONCE) {
    edits.push(...(await Promise.all(chosen.slice(at, at + READ_AT_ONCE).map((id) => editOf(id, edit)))).flat());
  }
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

function BulkEdit({ chosen, onDone, onClose }: Props & { onClose: () => void }): VNode {
  const [[name, setName], [value, setValue], [options, setOptions]] = [
    useState(""),
    useState<Value>(undefined),
    useState<JsonObject>({}),
  ];
  const operation = OPERATIONS.find((it) => it.name === name);
  const apply = (): Promise<void> => editEach(chosen, (it) => operation?.apply(it, value) ?? it, options).then(onDone);
  return (
    <Dialog title={`Edit ${counted(chosen.length, "campaign")}`} action="Apply" onSubmit={apply} onClose={onClose}>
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
  chosen: string[];
  onDone: () => void;
}

export const Bulk = (props: Props): VNode => (
  <div class="actions">
    {[true, false].map((is) => (
      <Action
        key={is}
        label={is ? "Pause" : "Resume"}
        warning={`This ${is ? "stops" : "starts"} ${counted(props.chosen.length, "campaign")} at once.`}
        run={() => editEach(props.chosen, paused(is)).then(props.onDone)}
      />
    ))}
    <Opener label="Edit">{(close) => <BulkEdit {...props} onClose={close} />}</Opener>
  </div>
);
