// The form and the list of each kind of catalog object.
import type { Role } from "../api/types";
import { titled } from "../format";
import { asList, asObject, isObject, isScalar, keysOf, member, orNone, type JsonObject } from "../json";
import { Select } from "../parts/inputs";
import { CREATIVES } from "./Creatives";
import type { Field, Section, Widget } from "./fields";
import { FieldOf, Form } from "./Form";
import { CAPS, FLIGHT, FLOOR, ID, idsOf, LIMITS, PAUSED, PRICE, SCHEDULE, WHO } from "./terms";

export interface Kind {
  /** Of several, and of one. */
  names: [string, string];
  /** What they are for, to someone who has none. */
  purpose: string;
  /** The screen that lists them. */
  screen: string;
  /** The keys that a list shows. */
  columns: string[];
  sections: Section[];
  initial?: JsonObject;
  /** By default a manager. */
  editor?: Role;
}

const choice = (key: string, label: string, ...values: string[]): Field => ({
  key,
  label,
  type: "select",
  options: values.map((value) => [value, titled(value) || "Default"]),
});
const list = (key: string, label: string, more: Partial<Field> = {}): Field => ({ key, label, type: "list", ...more });
const basics = (...fields: Field[]): Section => ({ title: "Basics", fields: [ID, ...fields] });
const parent = (key: string): Field => ({ key, label: titled(key), offers: { kind: `${key}s` } });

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
const INHERITED: Field["options"] = [
  ["", "As above, or no"],
  ["true", "Yes"],
  ["false", "No"],
];
const PLACE: Section = {
  title: "Ads",
  hint: "What is left empty comes from the level above.",
  fields: [
    { key: "max_ads", label: "Most ads at once", placeholder: "As above, or 1" },
    FLOOR,
    list("sizes", "Sizes for DSPs", { placeholder: "e.g. 300x250" }),
    idsOf("styles", "Styles"),
    { key: "priority", label: "Priority", placeholder: "As above, or 0" },
    { key: "native", label: "Offer native ads", type: "select", options: INHERITED },
    { key: "video", label: "Offer video", type: "select", options: INHERITED },
    CAPS,
  ],
};
const place = (names: Kind["names"], purpose: string, ...above: string[]): Kind => ({
  names,
  purpose,
  screen: "slots",
  columns: [...above, "floor_cpm", "max_ads", "sizes", "paused"],
  sections: [basics(...above.map(parent), PAUSED), PLACE],
});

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

const PLACEMENT: Field = {
  key: "slots",
  label: "Slots",
  isUnlabelled: true,
  type: "rows",
  noun: "slot",
  fields: [{ ...parent("slot"), required: true }, { key: "placement", label: "Its ID at the DSP" }, FLOOR],
};
/** A placement with only a slot is written as that slot's ID. */
const Placements: Widget = ({ value, onChange }) => (
  <FieldOf
    field={PLACEMENT}
    value={asList(value).map((slot) => (isScalar(slot) ? { slot } : slot))}
    onChange={(rows) =>
      onChange(orNone(asList(rows).map((row) => (keysOf(row).length === 1 && member(asObject(row), "slot")) || row)))
    }
  />
);

export const TIER: Field = {
  ...choice("tier", "Tier", "sponsorship", "guaranteed", "preferred", "standard", "house"),
  placeholder: "standard",
};
export const PACING: Field = {
  key: "pacing",
  label: "Pacing",
  type: "select",
  options: [
    ["", "As its tier"],
    ["asap", "As fast as possible"],
    ["even", "Even"],
    ["front_loaded", "Front-loaded"],
  ],
};

const ALL = {
  campaigns: {
    names: ["Campaigns", "campaign"],
    purpose: "A campaign is what an advertiser has booked: its ads, where they show, to whom and at what price.",
    screen: "campaigns",
    editor: "trafficker",
    columns: [],
    initial: { creatives: [{ id: "creative_1" }] },
    sections: [
      basics(
        { ...parent("advertiser"), required: true },
        idsOf("slots", "Slots", { required: true }),
        PRICE,
        { ...TIER, hint: "Higher tiers go first, whatever the price" },
        { key: "category", label: "Category", offers: { kind: "categories" } },
        { key: "product", label: "Product" },
        PAUSED,
        { key: "draft", label: "Draft", type: "flag", hint: "It shows only in previews" },
        { key: "exclusive", label: "Exclusive", type: "flag", hint: "No other ad of its category on the page" },
      ),
      { title: "Creatives", fields: [{ key: "creatives", label: "Creatives", type: CREATIVES, isUnlabelled: true }] },
      WHO,
      SCHEDULE,
      {
        title: "Budget and caps",
        fields: [
          ...LIMITS,
          PACING,
          { key: "share", label: "Share of requests", placeholder: "100%", hint: "For a sponsorship" },
          CAPS,
        ],
      },
      {
        title: "Placement and lists",
        isRare: true,
        fields: [
          {
            key: "roadblock",
            label: "Roadblock",
            type: "select",
            options: [
              ["", "None"],
              ["all", "All its slots on a page, or none"],
              ["available", "As many as it can"],
            ],
          },
          list("companions", "Companion slots", { offers: { kind: "slots" } }),
          { key: "position", label: "Fixed position", hint: "Among its slot's ads, from 1" },
          idsOf("checks", "Outside checks"),
          { key: "price.click_rate", label: "Expected click rate", placeholder: "1%", hint: "It ranks a CPC campaign" },
          ...["block", "allow"].flatMap((side) => [
            list(`${side}.audiences`, `${titled(side)}ed audiences`, { offers: { kind: "audiences" } }),
            list(`${side}.ips`, `${titled(side)}ed addresses`),
            list(`${side}.channels`, `${titled(side)}ed channels`),
          ]),
          { key: "fallback", label: "Fallback", type: "flag", hint: "A house ad for every slot that would be empty" },
          {
            key: "groups",
            label: "Creative groups",
            type: "rows",
            noun: "group",
            fields: [
              { ...ID, label: "Group ID" },
              { key: "arm", label: "Experiment arm", placeholder: "e.g. look.bold" },
              { key: "screen_ratio", label: "Screen ratio" },
              { key: "targeting", label: "Group targeting" },
            ],
          },
        ],
      },
    ],
  },
  advertisers: {
    names: ["Advertisers", "advertiser"],
    purpose:
      "List an advertiser here to give all its campaigns one budget or cap. A campaign can name one that is not listed.",
    screen: "campaigns",
    editor: "trafficker",
    columns: ["budget", "goal", "caps", "domains"],
    sections: [
      basics(list("domains", "Domains", { hint: "Bids with these count as its ads" })),
      { title: "Budget and caps", fields: [...LIMITS, CAPS] },
    ],
  },
  categories: {
    names: ["Categories", "category"],
    purpose: "List a category here to cap all its campaigns together.",
    screen: "campaigns",
    editor: "trafficker",
    columns: ["caps"],
    sections: [basics(CAPS)],
  },
  slots: place(
    ["Slots", "slot"],
    "A slot is a place on a page or in an app where ads show.",
    "scene",
    "app",
    "publisher",
  ),
  scenes: place(
    ["Scenes", "scene"],
    "A scene is a screen or a kind of page. Its slots take their settings from it.",
    "app",
  ),
  apps: place(
    ["Apps", "app"],
    "An app or a site has scenes and slots, which take their settings from it.",
    "publisher",
  ),
  publishers: place(
    ["Publishers", "publisher"],
    "A publisher owns apps, and can be given a token for its own reports.",
  ),
  styles: {
    names: ["Styles", "style"],
    purpose: "A style is a layout that a client can draw. A slot with styles takes only ads that fit one.",
    screen: "slots",
    columns: ["format", "size", "ratio", "requires"],
    initial: { format: "banner" },
    sections: [
      basics(
        choice("format", "Format", "banner", "native", "video", "audio"),
        { key: "size", label: "Size", placeholder: "e.g. 300x250" },
        { key: "min_size", label: "Least size" },
        { key: "ratio", label: "Ratio", placeholder: "e.g. 16:9" },
        list("requires", "Requires", { offers: ["title", "description", "image"] }),
        { key: "title_length", label: "Longest title" },
        { key: "description_length", label: "Longest description" },
        { key: "max_duration", label: "Longest video", placeholder: "e.g. 30s" },
        { key: "min_sdk", label: "Lowest SDK version" },
      ),
    ],
  },
  audiences: {
    names: ["Audiences", "audience"],
    purpose: "An audience is a list of devices that campaigns can target or exclude.",
    screen: "audiences",
    columns: [],
    sections: [
      basics(
        { key: "source", label: "Source", offers: ["upload"], hint: "`upload`, a URL, or a file on the server" },
        { key: "column", label: "Column of IDs" },
        { key: "refresh", label: "Read again every", placeholder: "e.g. 6h" },
        { key: "retention", label: "Keep for", placeholder: "e.g. 30d" },
        { key: "owner", label: "Owner", hint: "The one advertiser or DSP that may use it" },
      ),
    ],
  },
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
  dsps: {
    names: ["DSPs", "DSP"],
    purpose: "A DSP is a buyer that is asked for bids, which then compete with your campaigns.",
    screen: "dsps",
    columns: [],
    initial: { slots: [{}] },
    sections: [
      basics(
        { key: "endpoint", label: "Endpoint", required: true, placeholder: "https://" },
        { key: "timeout_ms", label: "Timeout in ms", placeholder: "150" },
        { key: "qps", label: "Most calls a second" },
        { key: "share", label: "Share of requests", placeholder: "100%" },
        PAUSED,
        {
          key: "slots",
          label: "Where it bids",
          isUnlabelled: true,
          type: { Widget: Placements, fits: () => true, isGroup: true },
        },
      ),
      {
        title: "Prices",
        fields: [
          choice("auction", "Auction", "first_price", "second_price"),
          { key: "currency", label: "Currency", hint: "Another than yours needs a rate under Settings" },
          {
            key: "cash_ratio",
            label: "Cash ratio",
            placeholder: "1",
            hint: "The share of its price that you really get",
          },
          {
            key: "review",
            label: "Creatives serve",
            type: "select",
            options: [
              ["after", "Until they are blocked"],
              ["before", "Once they are approved"],
            ],
          },
          list("approved", "Approved creatives"),
          {
            key: "deals",
            label: "Deals",
            type: "rows",
            noun: "deal",
            initial: { type: "private" },
            fields: [
              { ...ID, label: "Deal ID" },
              choice("type", "Type", "private", "preferred", "guaranteed"),
              { key: "cpm", label: "CPM" },
              ...FLIGHT,
            ],
          },
        ],
      },
      {
        title: "Protocol",
        fields: [
          {
            key: "protocol",
            label: "Protocol",
            type: "select",
            options: [
              ["openrtb-2.6", "OpenRTB 2.6"],
              ["openrtb-2.5", "OpenRTB 2.5"],
              ["vast", "VAST tag"],
            ],
          },
          {
            key: "encoding",
            label: "Encoding",
            type: "select",
            options: [
              ["json", "JSON"],
              ["protobuf", "Protobuf"],
            ],
          },
          { key: "gzip", label: "gzip", type: "flag" },
          { key: "http2", label: "HTTP/2", type: "flag" },
          { key: "headers", label: "Headers", type: "pairs", noun: "header", hint: "Their values are kept as secrets" },
          { key: "mapping", label: "Mapping", type: "json", wide: true },
        ],
      },
      WHO,
      SCHEDULE,
    ],
  },
  experiments: {
    names: ["Experiments", "experiment"],
    purpose: "An experiment puts each device in one arm, which targeting and creative groups can name.",
    screen: "settings",
    columns: ["arms"],
    sections: [
      basics({
        key: "arms",
        label: "Arms and their shares",
        type: "pairs",
        noun: "arm",
        hint: "Such as `bold` and `10%`",
      }),
    ],
  },
  checks: {
    names: ["Outside checks", "outside check"],
    purpose: "An outside check asks a service of yours whether a user may see a campaign.",
    screen: "settings",
    columns: ["url", "on_failure", "paused"],
    initial: { on_failure: "closed" },
    sections: [
      basics(
        { key: "url", label: "URL", required: true },
        { key: "secret", label: "Signing secret", required: true, hint: "At least 16 characters" },
        {
          key: "on_failure",
          label: "When it fails",
          type: "select",
          options: [
            ["closed", "Hold its campaigns back"],
            ["open", "Serve them"],
          ],
        },
        { key: "timeout_ms", label: "Timeout in ms", placeholder: "50" },
        list("attributes", "Attributes to send"),
        PAUSED,
      ),
    ],
  },
  webhooks: {
    names: ["Webhooks", "webhook"],
    purpose: "A webhook is told of under-delivery, spent budgets, failed imports and waiting approvals.",
    screen: "settings",
    columns: ["url", "events"],
    sections: [
      basics(
        { key: "url", label: "URL", required: true },
        { key: "secret", label: "Signing secret", required: true, hint: "At least 16 characters" },
        list("events", "Events", {
          placeholder: "All",
          offers: [
            "under_delivery",
            "budget_spent",
            "import_failed",
            "approval_waiting",
            "change_failed",
            "shard_failed",
          ],
        }),
      ),
    ],
  },
} satisfies Record<string, Kind>;

export const KINDS = new Map<string, Kind>(Object.entries(ALL));

export const GENERAL: Section[] = [
  {
    title: "General",
    fields: [
      {
        key: "timezone",
        label: "Time zone",
        placeholder: "UTC",
        offers: Intl.supportedValuesOf("timeZone"),
        hint: "For days, schedules and reports",
      },
      { key: "currency", label: "Currency", placeholder: "USD", hint: "It is fixed once money has been billed" },
      FLOOR,
      { key: "geo", label: "Geo database", hint: "A MaxMind file on the server, for countries and cities" },
      { key: "feedback", label: "Let users hide ads", type: "flag" },
    ],
  },
  {
    title: "Attributes",
    hint: "What your pages and apps send with a request, for targeting. Country, OS, device type and the like are built in.",
    fields: [
      {
        key: "attributes",
        label: "Names and types",
        type: "pairs",
        noun: "attribute",
        options: [
          ["string", "Text"],
          ["integer", "Whole number"],
          ["version", "Version"],
        ],
      },
    ],
  },
  {
    title: "Exchange",
    hint: "What DSPs are told of you, and what their currencies are worth.",
    fields: [
      { key: "exchange.site.domain", label: "Your site's domain" },
      { key: "exchange.domain", label: "This server's domain" },
      { key: "exchange.seller_id", label: "Seller ID" },
      {
        key: "exchange.rates",
        label: "Rates",
        type: "pairs",
        noun: "rate",
        hint: "A currency's code, and what one unit is worth in yours",
      },
    ],
  },
  {
    title: "Devices",
    fields: [
      list("test_devices", "Test devices", { hint: "Nothing that they see is billed or reported" }),
      list("debug_devices", "Debug devices", { hint: "Their requests keep a full trace" }),
    ],
  },
];
