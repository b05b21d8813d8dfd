// How a page, an app or a player asks for a slot's ads, and how often they have today.
import type { VNode } from "preact";
import { useGet } from "../api/hooks";
import type { ReportRow } from "../api/types";
import { asList, asText, type JsonObject } from "../json";
import { Code } from "../parts/Code";
import { Card } from "../parts/layout";
import { link } from "../route";
import { useSession } from "../session";
import { Reasons, Totals } from "./figures";

interface Props {
  id: string;
  slot: JsonObject;
}

const inHtml = (text: string): string => text.replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
const inShell = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

export function Tag({ id, slot }: Props): VNode {
  const { adsUrl } = useSession();
  const given = { slot: id, count: asText(slot.max_ads), size: asText(asList(slot.sizes)[0]) };
  const attributes = Object.entries(given).map(([name, value]) => value && ` data-adshard-${name}="${inHtml(value)}"`);
  const request = JSON.stringify({ device: { id: "DEVICE_ID" }, slots: [{ id }] });
  return (
    <>
      <Code
        label="Web tag"
        text={`<div${attributes.join("")}></div>\n<script async src="${inHtml(adsUrl)}/tag.js"></script>`}
      />
      <p class="hint">A page needs the script once, however many slots it has.</p>
      <Code label="From an app or a server" text={`curl ${inShell(`${adsUrl}/v1/ads`)} -d ${inShell(request)}`} />
      <Code label="VAST URL" text={`${adsUrl}/vast?slot=${encodeURIComponent(id)}`} />
    </>
  );
}

export function SlotTag({ id, slot }: Props): VNode {
  const loaded = useGet<ReportRow[]>("/report", { by: "total", slot: id, from: useSession().today }, 5);
  return (
    <>
      <Totals loaded={loaded} suffix=" today" />
      <Card title="Tag">
        <Tag id={id} slot={slot} />
      </Card>
      <Card title="Why requests got no ad today" actions={<a href={link("reports", { slot: id })}>Report</a>}>
        <Reasons counts={loaded.data?.[0]?.no_fill_reasons} empty="No request has gone unfilled today." />
      </Card>
    </>
  );
}
