// Builds an ad request.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Field } from "../../edit/fields";
import { Form } from "../../edit/Form";
import { asObject, isObject, type JsonObject, type Value } from "../../json";
import { Check, JsonArea } from "../../parts/inputs";

const FIELDS: Field[] = [
  { key: "device.id", label: "Device ID", hint: "Its caps and audiences apply" },
  { key: "device.ip", label: "IP address" },
  { key: "device.ua", label: "User agent" },
  {
    key: "slots",
    label: "Slots",
    isUnlabelled: true,
    type: "rows",
    noun: "slot",
    fields: [{ key: "id", label: "Slot", required: true, offers: { kind: "slots" } }],
  },
  { key: "attributes", label: "Attributes", type: "pairs", noun: "attribute", offers: [] },
];

export const requestFor = (slot: Value): JsonObject => ({ device: { id: "example-device" }, slots: [{ id: slot }] });

export function RequestForm({ value, onChange }: { value: JsonObject; onChange: (value: JsonObject) => void }): VNode {
  const [isJson, setJson] = useState(false);
  return (
    <>
      {isJson ? (
        <JsonArea
          label="Ad request"
          isPlain
          value={value}
          onChange={(it) => onChange(asObject(it))}
          check={(it) => (isObject(it) ? "" : "Write an object, in braces")}
        />
      ) : (
        <Form fields={FIELDS} value={value} onChange={onChange} />
      )}
      <Check value={isJson} onChange={setJson}>
        Show as JSON
      </Check>
    </>
  );
}
