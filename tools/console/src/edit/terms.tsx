// Fields that several kinds of object have.
import type { VNode } from "preact";
import { asList, asObject, asText, isObject, isScalar, keysOf, orNone, withValue, type JsonObject } from "../json";
import { Select, Text } from "../parts/inputs";
import { useSession } from "../session";
import { DAYPARTS } from "./Dayparts";
import type { Field, Section, Widget } from "./fields";
import { TARGETING } from "./Targeting";

export const ID: Field = { key: "id", label: "ID", required: true };
export const PAUSED: Field = { key: "paused", label: "Paused", type: "flag" };
export const FLOOR: Field = { key: "floor_cpm", label: "Floor CPM", placeholder: "e.g. 0.50" };

export const idsOf = (kind: string, label: string, more: Partial<Field> = {}): Field => ({
  key: kind,
  label,
  type: "list",
  offers: { kind },
  ...more,
});

export const FLIGHT: Field[] = [
  { key: "start", label: "Start", type: "moment" },
  { key: "end", label: "End", type: "moment", hint: "Without a time, that whole day is included" },
];

export const SCHEDULE: Section = {
  title: "Schedule",
  fields: [...FLIGHT, { key: "dayparts", label: "Hours", type: DAYPARTS }],
};
export const WHO: Section = {
  title: "Targeting",
  fields: [{ key: "targeting", label: "Targeting", type: TARGETING, isUnlabelled: true }],
};

export const LIMITS: Field[] = [
  { key: "budget.total", label: "Total budget" },
  { key: "budget.daily", label: "Daily budget" },
  { key: "goal.impressions", label: "Impression goal" },
  { key: "goal.daily.impressions", label: "Daily impression goal" },
  { key: "goal.clicks", label: "Click goal" },
  { key: "goal.daily.clicks", label: "Daily click goal" },
];

const Price: Widget = ({ value, onChange, id }) => {
  const [price, { currency }] = [asObject(value), useSession()];
  const unit = "cpc" in price ? "cpc" : "cpm";
  return (
    <div class="joined">
      <Text
        id={id}
        required
        placeholder="e.g. 4.20"
        value={asText(price[unit])}
        onChange={(it) => onChange({ ...price, [unit]: it })}
      />
      <Select
        label="Unit"
        options={[
          ["cpm", `${currency} CPM`],
          ["cpc", `${currency} CPC`],
        ]}
        value={unit}
        onChange={(it) => onChange({ [it]: price[unit] ?? "" })}
      />
    </div>
  );
};

export const PRICE: Field = {
  key: "price",
  label: "Price",
  type: { Widget: Price, fits: (value) => isObject(value ?? {}) },
};

const EVENTS: [string, string][] = [
  ["impressions", "impressions"],
  ["clicks", "clicks"],
  ["min_gap", "between impressions"],
];
const PERIODS = ["hour", "day", "week", "month", "lifetime", "7 days"];

function CapRow({
  cap,
  name,
  onChange,
}: {
  cap: JsonObject;
  name: string;
  onChange: (cap: JsonObject) => void;
}): VNode {
  const [event, window] = [
    EVENTS.find(([key]) => key in cap)?.[0] ?? "impressions",
    "within" in cap ? "within" : "per",
  ];
  function setEvent(to: string): void {
    if (to === "min_gap") return onChange({ min_gap: "10m" });
    onChange(event === "min_gap" ? { [to]: 1, per: "day" } : { [to]: cap[event], ...withValue(cap, event, undefined) });
  }
  return (
    <>
      <Text
        label={`Limit of ${name}`}
        required
        value={asText(cap[event])}
        onChange={(it) => onChange({ ...cap, [event]: it })}
      />
      <Select label={`What ${name} counts`} options={EVENTS} value={event} onChange={setEvent} />
      {event !== "min_gap" && (
        <>
          <Select
            label={`Window of ${name}`}
            options={[
              ["per", "in each"],
              ["within", "in any"],
            ]}
            value={window}
            onChange={(it) => onChange({ [event]: cap[event], [it]: it === "per" ? "day" : "24h" })}
          />
          <Text
            label={`Period of ${name}`}
            required
            offers={window === "per" ? PERIODS : undefined}
            value={asText(cap[window])}
            onChange={(it) => onChange({ ...cap, [window]: it })}
          />
        </>
      )}
    </>
  );
}

const Caps: Widget = ({ value, onChange }) => {
  const caps = asList(value).map(asObject);
  return (
    <div class="stack tight">
      {caps.map((cap, at) => (
        <div key={at} class="joined cap">
          <CapRow cap={cap} name={`cap ${at + 1}`} onChange={(it) => onChange(caps.with(at, it))} />
          <button
            type="button"
            class="quiet"
            aria-label={`Remove cap ${at + 1}`}
            onClick={() => onChange(orNone(caps.toSpliced(at, 1)))}
          >
            ×
          </button>
        </div>
      ))}
      <button type="button" data-adds onClick={() => onChange([...caps, { impressions: 3, per: "day" }])}>
        Add cap
      </button>
    </div>
  );
};

export const CAPS: Field = {
  key: "caps",
  label: "Frequency caps for each device",
  type: {
    Widget: Caps,
    isGroup: true,
    fits: (value) =>
      asList(value).every((cap) => isObject(cap) && keysOf(cap).length <= 2 && Object.values(cap).every(isScalar)),
  },
};
