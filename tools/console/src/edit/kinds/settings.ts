// What is set once for the whole catalog.
import { type Section } from "../fields";
import { FLOOR, PAUSED } from "../terms";
import { basics, list, type Kind } from "./kind";

export const OF_SETTINGS: Record<string, Kind> = {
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
};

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
