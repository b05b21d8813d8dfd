// What keeps ads and bids out.
import { titled } from "../../format";
import { isObject } from "../../json";
import { Select } from "../../parts/inputs";
import { type Field, type Section, type Widget } from "../fields";
import { Form } from "../Form";
import { idsOf, SCHEDULE, WHO } from "../terms";
import { basics, choice, list, parent, type Kind } from "./kind";

const WHERE: Section = {
  title: "Where",
  hint: "With none of these, it is for all slots.",
  fields: [
    idsOf("slots", "Slots"),
    idsOf("scenes", "Scenes"),
    idsOf("apps", "Apps"),
    idsOf("publishers", "Publishers"),
  ],
};
const OF_BIDS = [idsOf("slots", "Slots", { placeholder: "All" }), idsOf("dsps", "DSPs", { placeholder: "All" })];
const COVERED = [
  idsOf("dsps", "DSPs", { placeholder: "IDs, or all" }),
  idsOf("campaigns", "Campaigns"),
  idsOf("advertisers", "Advertisers"),
  idsOf("categories", "Categories"),
  list("kinds", "Kinds of ad", {
    offers: ["html", "video", "audio", "download", "deep_link", "mini_program", "house"],
  }),
  idsOf("styles", "Styles"),
];
const Coverage: Widget = ({ value, onChange, field }) => (
  <div class="stack tight">
    <Select
      label={`What to ${field.key}`}
      options={[
        ["none", "Nothing"],
        ["all", "All ads"],
        ["some", "Ads with any of these"],
      ]}
      value={isObject(value) ? "some" : value ? "all" : "none"}
      onChange={(it) => onChange({ all: "all", some: {} }[it])}
    />
    {isObject(value) && <Form fields={COVERED} value={value} onChange={onChange} />}
  </div>
);
const coverage = (key: string): Field => ({
  key,
  label: titled(key),
  type: { Widget: Coverage, isGroup: true, fits: (value) => value === "all" || isObject(value ?? {}) },
});

export const OF_RULES: Record<string, Kind> = {
  rules: {
    names: ["Traffic rules", "traffic rule"],
    purpose: "A traffic rule blocks all ads, some DSPs or some kinds of ad, for some requests or some time.",
    screen: "rules",
    columns: ["priority", "block", "allow", "targeting", "start", "end"],
    initial: { block: {} },
    sections: [
      basics(
        { key: "priority", label: "Priority", placeholder: "0", hint: "A rule that only allows overrides lower ones" },
        coverage("block"),
        coverage("allow"),
      ),
      WHERE,
      WHO,
      SCHEDULE,
    ],
  },
  page_rules: {
    names: ["Page rules", "page rule"],
    purpose: "A page rule keeps like ads, or competitors, off the same page.",
    screen: "rules",
    columns: ["unique", "competitors", "slots"],
    sections: [
      basics(
        list("unique", "No two ads with the same", { offers: ["advertiser", "product", "title"] }),
        list("competitors", "Or only one of these advertisers", { offers: { kind: "advertisers" } }),
      ),
      WHERE,
    ],
  },
  rotations: {
    names: ["Rotations", "rotation"],
    purpose: "A rotation shows each user campaigns or products one after another.",
    screen: "rules",
    columns: ["steps", "ending", "slots"],
    initial: { steps: [{}] },
    sections: [
      basics(
        { key: "days", label: "Days for each step" },
        { key: "clicks", label: "Clicks that end a step" },
        choice("order", "Order", "ordered", "random"),
        choice("ending", "At the end", "loop", "stay", "stop", "fall_back"),
        {
          key: "steps",
          label: "Steps",
          type: "rows",
          noun: "step",
          fields: [parent("campaign"), { key: "product", label: "Or product" }, { key: "days", label: "Days" }],
        },
      ),
      WHERE,
      WHO,
      SCHEDULE,
    ],
  },
  floors: {
    names: ["Floors", "floor"],
    purpose: "A floor is the least that a bid must be worth, for some slots, DSPs, requests or hours.",
    screen: "rules",
    columns: ["cpm", "slots", "dsps", "targeting"],
    sections: [basics({ key: "cpm", label: "CPM", required: true }, ...OF_BIDS), WHO, SCHEDULE],
  },
  filters: {
    names: ["Bid filters", "bid filter"],
    purpose: "A filter drops bids by their advertiser, category, creative or words.",
    screen: "rules",
    columns: ["advertisers", "categories", "words", "slots", "dsps"],
    sections: [
      basics(...OF_BIDS),
      {
        title: "Keeps out",
        fields: [
          list("advertisers", "Advertisers' domains"),
          list("categories", "Categories", { placeholder: "e.g. IAB7-39" }),
          list("words", "Words"),
          list("creatives", "Creative IDs"),
          list("apps", "App bundles"),
          { key: "repeat", label: "Repeats within", placeholder: "e.g. 10m" },
          { key: "max_per_advertiser", label: "Most for one advertiser" },
          { key: "max_per_dsp", label: "Most for one DSP" },
        ],
      },
    ],
  },
};
