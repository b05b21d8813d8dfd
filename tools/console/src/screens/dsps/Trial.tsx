// Builds a DSP's bid request, and puts its response through the live filter chain.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, path } from "../../api/client";
import { useTask } from "../../api/hooks";
import type { Bid } from "../../api/types";
import { duration } from "../../format";
import { asList, asText, member, type JsonObject } from "../../json";
import { Code, indented } from "../../parts/Code";
import { Area, Labelled } from "../../parts/inputs";
import { Card, Problem } from "../../parts/layout";
import { reasonName } from "../../reasons";
import { Bids, Warnings } from "../why/Explained";
import { RequestForm, requestFor } from "../why/RequestForm";

export interface Sounding {
  passed_over: { reason: string; detail: string } | null;
  openrtb_request: string;
  request: string;
  status: number | null;
  seconds: number | null;
  reply: string;
  openrtb_reply: string;
  bids: Bid[];
  warnings: string[];
}

export function exampleFor(dsp: JsonObject): JsonObject {
  const [first] = asList(dsp.slots);
  return requestFor(asText(member(first, "slot") ?? first));
}

export const sound = (id: string, body: { request: JsonObject; send?: boolean; reply?: string }): Promise<Sounding> =>
  call("POST", path`/trial/${id}`, { body });

export function Trial({ id, dsp }: { id: string; dsp: JsonObject }): VNode {
  const [[request, setRequest], [reply, setReply], [shown, setShown]] = [
    useState(exampleFor(dsp)),
    useState(""),
    useState<Sounding>(),
  ];
  const [building, checking] = [useTask(), useTask()];
  async function build(send: boolean): Promise<void> {
    const sounding = await sound(id, { request, send });
    setShown(sounding);
    if (send) setReply(indented(sounding.reply));
  }
  // What keeps the DSP from being asked is looked at after the filters, and is no fault of the bid.
  const onItsMerits = (bid: Bid): Bid =>
    bid.reason === "paused" && shown?.passed_over ? { ...bid, reason: null } : bid;
  const passedOver =
    shown?.passed_over &&
    `In live traffic it would not be asked: ${reasonName(shown.passed_over.reason)}. ${shown.passed_over.detail}`;
  return (
    <div class="columns top">
      <Card title="Request builder" hint="Calls are marked `test: 1`, and nothing is counted or billed.">
        <form
          class="stack"
          onSubmit={(event) => (event.preventDefault(), building.run(() => build(event.submitter?.id === "send")))}
        >
          <RequestForm value={request} onChange={setRequest} />
          <Problem isWaiting text={building.error} />
          <div class="actions start">
            <button aria-disabled={building.isBusy}>Build the request</button>
            <button id="send" class="main" aria-disabled={building.isBusy}>
              Send it to {id}
            </button>
          </div>
        </form>
        <Warnings warnings={[...(passedOver ? [passedOver] : []), ...(shown?.warnings ?? [])]} />
        {shown && !shown.request && (
          <p class="hint">It gets a GET of its endpoint, whose macros are filled from this.</p>
        )}
        {shown && (
          <Code
            label={shown.request ? "Bid request" : "What is known of the request"}
            text={indented(shown.request || shown.openrtb_request)}
          />
        )}
      </Card>
      <Card
        title="Response validator"
        hint="It is judged as the answer to that request, by the live floors, filters and campaigns."
      >
        <form
          class="stack"
          onSubmit={(event) => (
            event.preventDefault(),
            checking.run(async () => setShown(await sound(id, { request, reply })))
          )}
        >
          <Labelled label="Bid response">
            {(id) => (
              <Area
                id={id}
                rows={12}
                required
                placeholder="Paste one, or send the request"
                value={reply}
                onChange={setReply}
              />
            )}
          </Labelled>
          <Problem isWaiting text={checking.error} />
          <div class="actions start">
            <button aria-disabled={checking.isBusy}>Validate</button>
            {shown?.status && (
              <span class="hint">
                It answered {shown.status} in {duration(shown.seconds)}.
              </span>
            )}
          </div>
        </form>
        {!!shown?.bids.length && <Bids bids={shown.bids.map(onItsMerits)} />}
        {shown?.openrtb_reply && shown.openrtb_reply !== shown.reply && (
          <Code label="As OpenRTB" text={indented(shown.openrtb_reply)} />
        )}
      </Card>
    </div>
  );
}
