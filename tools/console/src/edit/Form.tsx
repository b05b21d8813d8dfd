// Draws fields for an object. It changes only the keys that are edited.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import {
  isOn,
  asList,
  asObject,
  asText,
  isObject,
  isScalar,
  keysOf,
  orNone,
  valueAt,
  withValue,
  type JsonObject,
  type Value,
} from "../json";
import { Area, Check, Chips, JsonArea, Labelled, Select, Text } from "../parts/inputs";
import { Card, Message } from "../parts/layout";
import type { Custom, Field, Section, Widget } from "./fields";
import { MOMENT } from "./Moment";
import { PAIRS } from "./Pairs";

const Rows: Widget = ({ value, onChange, field: { fields = [], noun = "row", initial = {} } }) => {
  const rows = asList(value);
  return (
    <div class="stack tight">
      {rows.map((row, at) => (
        <div key={at} class="row" role="group" aria-label={`${noun} ${at + 1}`}>
          <Form fields={fields} value={asObject(row)} onChange={(it) => onChange(rows.with(at, it))} />
          <button
            type="button"
            class="quiet"
            aria-label={`Remove ${noun} ${at + 1}`}
            onClick={() => onChange(orNone(rows.toSpliced(at, 1)))}
          >
            ×
          </button>
        </div>
      ))}
      <button type="button" data-adds onClick={() => onChange([...rows, initial])}>
        Add {noun}
      </button>
    </div>
  );
};

const isOneLine = (value: Value): boolean => isScalar(value) && !/[\r\n]/.test(asText(value));

const TYPES = {
  text: {
    fits: isOneLine,
    Widget: ({ value, onChange, field, ...rest }) => (
      <Text {...rest} offers={field.offers} value={asText(value)} onChange={(it) => onChange(orNone(it))} />
    ),
  },
  area: {
    fits: isScalar,
    Widget: ({ value, onChange, id }) => <Area id={id} value={asText(value)} onChange={(it) => onChange(orNone(it))} />,
  },
  select: {
    fits: isScalar,
    Widget: ({ value, onChange, field: { options = [] }, ...rest }) => (
      <Select
        {...rest}
        options={options}
        value={asText(value ?? rest.placeholder ?? options[0]?.[0])}
        onChange={(it) => onChange(orNone(it))}
      />
    ),
  },
  list: {
    fits: (value) => asList(value).every(isScalar),
    Widget: ({ value, onChange, field, ...rest }) => (
      <Chips
        {...rest}
        isOfUrls={field.key.startsWith("trackers.")}
        offers={field.offers}
        value={asList(value).map(asText)}
        onChange={(it) => onChange(orNone(it))}
      />
    ),
  },
  rows: { fits: (value) => asList(value).every(isObject), Widget: Rows, isGroup: true },
  json: {
    fits: () => true,
    Widget: ({ value, onChange, id }) => <JsonArea id={id} value={value} onChange={onChange} />,
  },
  moment: MOMENT,
  pairs: PAIRS,
} satisfies Record<string, Custom>;

export function FieldOf({
  field,
  value,
  onChange,
}: {
  field: Field;
  value: Value;
  onChange: (value: Value) => void;
}): VNode {
  const { type = "text", label, hint, required, placeholder } = field;
  if (type === "flag" && isScalar(value)) {
    return (
      <div class="field flag">
        <Check value={isOn(value)} onChange={(it) => onChange(it || undefined)}>
          {label}
        </Check>
        {hint && (
          <small>
            <Message text={hint} />
          </small>
        )}
      </div>
    );
  }
  const wanted: Custom = type === "flag" ? TYPES.json : typeof type === "string" ? TYPES[type] : type;
  const { Widget, isGroup }: Custom = wanted.fits(value) ? wanted : TYPES.json;
  const keys = [field.key.split(".").at(-1), ...keysOf(value)].join(" ");
  const control = { value, onChange, field, required, placeholder };
  if (!isGroup)
    return (
      <Labelled label={label} hint={hint} wide={field.wide} keys={keys}>
        {(id) => <Widget {...control} id={id} />}
      </Labelled>
    );
  return (
    <fieldset class="field wide" data-key={keys}>
      <legend class={field.isUnlabelled ? "unseen" : undefined}>{label}</legend>
      <Widget {...control} />
      {hint && (
        <small>
          <Message text={hint} />
        </small>
      )}
    </fieldset>
  );
}

interface Props {
  fields: Field[];
  value: JsonObject;
  onChange: (value: JsonObject) => void;
  /** The key of a text that cannot be changed. */
  fixed?: string;
}

export const Form = ({ fields, value, onChange, fixed }: Props): VNode => (
  <div class="fields">
    {fields.map((field) =>
      field.key === fixed ? (
        <Labelled key={field.key} label={field.label}>
          {(id) => <input id={id} readOnly value={asText(value[fixed])} />}
        </Labelled>
      ) : (
        <FieldOf
          key={field.key}
          field={field}
          value={valueAt(value, field.key)}
          onChange={(it) => onChange(withValue(value, field.key, it))}
        />
      ),
    )}
  </div>
);

export const unknownKeys = (fields: Field[], value: Value): string[] =>
  keysOf(value).filter((key) => !fields.some((field) => field.key.split(".")[0] === key));

export function Part({ title, hint, isRare, ...form }: Section & Props): VNode {
  const [isOpen, setOpen] = useState(() => form.fields.some(({ key }) => valueAt(form.value, key) !== undefined));
  if (!isRare)
    return (
      <Card title={title} hint={hint}>
        <Form {...form} />
      </Card>
    );
  return (
    <Card>
      <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary>{title}</summary>
        <Form {...form} />
      </details>
    </Card>
  );
}
