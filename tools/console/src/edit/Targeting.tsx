// A builder and the text form, each of which follows the other.
import type { VNode } from "preact";
import { useEffect, useId, useState } from "preact/hooks";
import { call } from "../api/client";
import { useGet, useLoad, useSettled } from "../api/hooks";
import { asText, isScalar, orNone } from "../json";
import { Area, Chips, Select, Text } from "../parts/inputs";
import { Message, Problem } from "../parts/layout";
import type { Custom, Widget } from "./fields";
import { textOf, treeOf, type Condition, type Group, type Outline } from "./tree";

interface Attribute {
  name: string;
  type: string;
  values: string[];
}

interface Checked {
  /** Positions are in code points. */
  faults: { start: number; end: number; message: string }[];
  tree: Outline | null;
}

const MODES: [Group["mode"], string][] = [
  ["all", "All of these"],
  ["any", "Any of these"],
  ["not any", "None of these"],
  ["not all", "Not all of these"],
];
const OF_LISTS: [string, string][] = [
  ["in", "is one of"],
  ["not in", "is none of"],
];
const OF_PRESENCE: [string, string][] = [
  ["has", "is known"],
  ["not has", "is unknown"],
];
const OF_ORDER: [string, string][] = [
  [">=", "is at least"],
  ["<=", "is at most"],
  [">", "is above"],
  ["<", "is below"],
];
const USUAL = new Map([
  ["os", ["ios", "android", "windows", "macos", "linux", "chromeos", "tvos", "harmonyos"]],
  ["device_type", ["phone", "tablet", "desktop", "tv", "console", "crawler"]],
]);
const REGIONS = new Intl.DisplayNames("en", { type: "region", fallback: "none" });

/** A request may send any value, so this is only a doubt. */
function isOdd(attribute: string, value: string): boolean {
  if (attribute === "country")
    return !/^[a-z]{2}$/i.test(value) || /^uk$/i.test(value) || !REGIONS.of(value.toUpperCase());
  return USUAL.get(attribute)?.includes(value.toLowerCase()) === false;
}

function doubts({ items }: Group): string[] {
  return items.flatMap((item) =>
    "mode" in item
      ? doubts(item)
      : item.values
          .filter((value) => isOdd(item.attribute, value))
          .map(
            (value) =>
              `\`${value}\` is no usual \`${item.attribute}\`, such as ${USUAL.get(item.attribute)?.slice(0, 3).join(", ") ?? "DE, GB or US"}. It matches only if requests send it.`,
          ),
  );
}

const MOST_DOUBTS = 3;
const AROUND_A_FAULT = 30;

interface PartProps<T> {
  value: T;
  onChange: (value: T) => void;
  attributes: Attribute[];
}

function ConditionRow({ value, onChange, attributes }: PartProps<Condition>): VNode {
  const { attribute, operator, values } = value;
  const known = attributes.find(({ name }) => name === attribute);
  const operators = [
    ...OF_LISTS,
    ...(known?.type === "string" ? [] : OF_ORDER),
    ...(attribute === "audience" ? [] : OF_PRESENCE),
  ];
  return (
    <>
      <Select
        label="Attribute"
        options={attributes.map(({ name }) => [name, name])}
        value={attribute}
        onChange={(attribute) => onChange({ attribute, operator: "in", values: [] })}
      />
      <Select
        label={`Test of ${attribute}`}
        options={operators}
        value={operator}
        onChange={(operator) => onChange({ ...value, operator })}
      />
      {operator.endsWith("in") ? (
        <Chips
          label={`Values of ${attribute}`}
          required
          placeholder="values"
          offers={USUAL.get(attribute) ?? known?.values}
          value={values}
          onChange={(values) => onChange({ ...value, values })}
        />
      ) : operator.endsWith("has") ? (
        <span />
      ) : (
        <Text
          label={`Value of ${attribute}`}
          required
          value={values[0] ?? ""}
          onChange={(text) => onChange({ ...value, values: text ? [text] : [] })}
        />
      )}
    </>
  );
}

function GroupBox({ value, onChange, attributes }: PartProps<Group>): VNode {
  const { mode, items } = value;
  const blank: Condition = { attribute: attributes[0]?.name ?? "country", operator: "in", values: [] };
  const set = (items: Group["items"]): void =>
    onChange({ mode, items: items.filter((it) => !("mode" in it) || it.items.length) });
  return (
    <div class="group stack tight">
      {items.length ? (
        <Select
          label="How conditions combine"
          options={MODES}
          value={mode}
          onChange={(it) => onChange({ items, mode: it as Group["mode"] })}
        />
      ) : (
        <p class="hint">Everyone. Add a condition to narrow it.</p>
      )}
      {items.map((item, at) => {
        const part = { attributes, onChange: (it: Group | Condition) => set(items.with(at, it)) };
        return (
          <div key={at} class={"mode" in item ? "row" : "condition"}>
            {"mode" in item ? <GroupBox {...part} value={item} /> : <ConditionRow {...part} value={item} />}
            <button
              type="button"
              class="quiet"
              aria-label={"mode" in item ? "Remove group" : `Remove condition on ${item.attribute}`}
              onClick={() => set(items.toSpliced(at, 1))}
            >
              ×
            </button>
          </div>
        );
      })}
      <div class="actions start">
        <button type="button" data-adds onClick={() => set([...items, blank])}>
          Add condition
        </button>
        <button
          type="button"
          data-adds
          onClick={() => set([...items, { mode: mode === "all" ? "any" : "all", items: [blank] }])}
        >
          Add group
        </button>
      </div>
    </div>
  );
}

const Targeting: Widget = ({ value, onChange }) => {
  const [text, id] = [asText(value), useId()];
  const [built, setBuilt] = useState<{ text: string; tree: Group }>({ text: "", tree: { mode: "all", items: [] } });
  const attributes = useGet<Attribute[]>("/targeting");
  const settled = useSettled(text);
  const checked = useLoad(settled, async () => ({
    text: settled,
    ...(await call<Checked>("POST", "/targeting", { body: { targeting: settled } })),
  }));
  const current = checked.data?.text === text ? checked.data : undefined;
  useEffect(() => {
    if (current?.tree && built.text !== text) setBuilt({ text, tree: treeOf(current.tree) });
  }, [current, text]);

  function build(tree: Group): void {
    setBuilt({ text: textOf(tree), tree });
    onChange(orNone(textOf(tree)));
  }
  const letters = [...(checked.data?.text ?? "")];
  const part = (start: number, end: number): string => letters.slice(Math.max(0, start), end).join("");
  return (
    <div class="stack tight">
      {/* While it is behind the text, an edit in it would undo what was typed. */}
      <fieldset disabled={built.text !== text}>
        <GroupBox value={built.tree} onChange={build} attributes={attributes.data ?? []} />
      </fieldset>
      <label for={id}>As text</label>
      <Area
        id={id}
        rows={2}
        placeholder="e.g. country in [at, de] and os = ios"
        value={text}
        fault={current?.faults[0]?.message}
        onChange={(it) => onChange(orNone(it))}
      />
      <Problem text={checked.error} />
      <div aria-live="polite">
        {built.text === text &&
          [...new Set(doubts(built.tree))].slice(0, MOST_DOUBTS).map((doubt) => (
            <p key={doubt} class="hint">
              <Message text={doubt} />
            </p>
          ))}
        {checked.data?.faults.map(({ start, end, message }, at) => (
          <p key={at} class="fault">
            <code>
              {part(start - AROUND_A_FAULT, start)}
              <mark>{part(start, end) || " "}</mark>
              {part(end, end + AROUND_A_FAULT)}
            </code>{" "}
            <Message text={message} />
          </p>
        ))}
      </div>
    </div>
  );
};

export const TARGETING: Custom = { Widget: Targeting, fits: isScalar, isGroup: true };
