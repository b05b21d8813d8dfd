// Where ads show.
import { type Field, type Section } from "../fields";
import { CAPS, FLOOR, idsOf, PAUSED } from "../terms";
import { basics, choice, list, parent, type Kind } from "./kind";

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

export const OF_INVENTORY: Record<string, Kind> = {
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
};
