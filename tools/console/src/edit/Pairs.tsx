// A map whose keys are the user's own, such as attributes or headers.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { asList, asObject, asText, isObject, isScalar, same, type Value } from "../json";
import { Chips, Select, Text, useFault } from "../parts/inputs";
import type { Custom, Widget } from "./fields";

type Pair = [string, Value];

const joined = (pairs: Pair[]): Value => (pairs.length ? Object.fromEntries(pairs) : undefined);

function Name({
  value,
  onChange,
  label,
  isTaken,
}: {
  value: string;
  onChange: (name: string) => void;
  label: string;
  isTaken: boolean;
}): VNode {
  const input = useFault<HTMLInputElement>(isTaken ? "Another has this name" : "");
  return (
    <input
      ref={input}
      required
      aria-label={label}
      placeholder="name"
      value={value}
      onInput={(event) => onChange(event.currentTarget.value)}
    />
  );
}

const Pairs: Widget = ({ value, onChange, field: { noun = "pair", options, offers } }) => {
  // While a name is being typed, it may be another's for a moment.
  const [typed, setTyped] = useState<Pair[]>([]);
  const pairs = same(joined(typed), value) ? typed : Object.entries(asObject(value));
  function set(pairs: Pair[]): void {
    setTyped(pairs);
    onChange(joined(pairs));
  }
  return (
    <div class="stack tight">
      {pairs.map(([name, given], at) => {
        const [label, onChange] = [`Value of ${noun} ${at + 1}`, (it: Value) => set(pairs.with(at, [name, it]))];
        return (
          <div key={at} class="joined">
            <Name
              label={`Name of ${noun} ${at + 1}`}
              value={name}
              isTaken={pairs.slice(0, at).some(([other]) => other === name)}
              onChange={(it) => set(pairs.with(at, [it, given]))}
            />
            {options ? (
              <Select label={label} options={options} value={asText(given)} onChange={onChange} />
            ) : offers ? (
              <Chips label={label} placeholder="values" value={asList(given).map(asText)} onChange={onChange} />
            ) : (
              <Text label={label} placeholder="value" value={asText(given)} onChange={onChange} />
            )}
            <button
              type="button"
              class="quiet"
              aria-label={`Remove ${noun} ${at + 1}`}
              onClick={() => set(pairs.toSpliced(at, 1))}
            >
              ×
            </button>
          </div>
        );
      })}
      <button type="button" data-adds onClick={() => set([...pairs, ["", options?.[0]?.[0] ?? (offers ? [] : "")]])}>
        Add {noun}
      </button>
    </div>
  );
};

/** With `offers`, each value is a list. */
export const PAIRS: Custom = {
  Widget: Pairs,
  isGroup: true,
  fits: (value) => isObject(value ?? {}) && Object.values(asObject(value)).every((it) => asList(it).every(isScalar)),
};
