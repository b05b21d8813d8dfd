// Campaigns, and what they share.
import { titled } from "../../format";
import { CREATIVES } from "../Creatives";
import { type Field } from "../fields";
import { CAPS, ID, idsOf, LIMITS, PAUSED, PRICE, SCHEDULE, WHO } from "../terms";
import { basics, choice, list, parent, type Kind } from "./kind";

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

export const OF_CAMPAIGNS: Record<string, Kind> = {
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
};
