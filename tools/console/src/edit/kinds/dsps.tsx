// Who is asked for bids.
import { asList, asObject, isScalar, keysOf, member, orNone } from "../../json";
import { type Field, type Widget } from "../fields";
import { FieldOf } from "../Form";
import { FLIGHT, FLOOR, ID, PAUSED, SCHEDULE, WHO } from "../terms";
import { basics, choice, list, parent, type Kind } from "./kind";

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

export const OF_DSPS: Record<string, Kind> = {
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
};
