// Tries a DSP's mapping rules on a document, one after another, before they are saved.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { callForText, causeOf } from "../../api/client";
import { useLoad, useSettled } from "../../api/hooks";
import { Editor } from "../../edit/Editor";
import type { Section, Widget } from "../../edit/fields";
import { objectOf, readObject } from "../../edit/publish";
import { titled } from "../../format";
import { asList, asText, pretty, type Json, type JsonObject, type Value } from "../../json";
import { Code, indented } from "../../parts/Code";
import { Area, JsonArea, Labelled } from "../../parts/inputs";
import { Badge, Empty, Problem, When } from "../../parts/layout";
import { Action } from "../../parts/overlays";
import { Table } from "../../parts/Table";
import { useRoute } from "../../route";
import { exampleFor, sound, type Sounding } from "./Trial";

const EXAMPLE = 'e.g. [\n  { "to": "imp[].floor_cents", "from": "imp[].bidfloor", "multiply": 100 }\n]';
const MOST_EFFECTS = 8;

interface Mapped {
  faults: string[];
  /** A JSON patch for each rule. */
  steps: { op: string; path: string; value?: Json }[][];
  result: Json;
}

async function map(rules: Value, document: string): Promise<Mapped & { rules: Json[] }> {
  try {
    JSON.parse(document);
  } catch (error) {
    throw new Error(`The document is not JSON: ${causeOf(error)}`, { cause: error });
  }
  const body = `{"rules": ${JSON.stringify(asList(rules))}, "document": ${document}}`;
  return { ...(JSON.parse(await callForText("POST", "/mapping", { body })) as Mapped), rules: asList(rules) };
}

const effects = (patch: Mapped["steps"][number]): VNode | VNode[] =>
  patch.length ? (
    patch.slice(0, MOST_EFFECTS).map(({ op, path, value }) => (
      <div key={path}>
        {op === "remove" ? (
          <del>{path}</del>
        ) : (
          <ins>
            {path || "/"} = {JSON.stringify(value)}
          </ins>
        )}
      </div>
    ))
  ) : (
    <Badge tone="warn">Does nothing</Badge>
  );

const Debugger: Widget = ({ value: rules, onChange, field }) => {
  const [{ id = "" }, isOfRequests, [typed, setTyped]] = [
    useRoute().query,
    field.key === "mapping.request",
    useState<string>(),
  ];
  const sounded = async (send: boolean): Promise<Sounding> =>
    sound(id, { request: exampleFor((await readObject("dsps", id)) ?? {}), send });
  const example = useLoad(isOfRequests ? id : null, () => sounded(false));
  const document = typed ?? indented(example.data?.openrtb_request ?? "");
  const settled = useSettled(JSON.stringify([rules, document]), 250);
  const mapped = useLoad(document.trim() ? settled : null, () => map(rules, document));
  async function ask(): Promise<void> {
    const { reply, bids } = await sounded(true);
    if (!reply) throw new Error(`It gave no response: ${bids[0]?.reason} ${bids[0]?.detail}`);
    setTyped(indented(reply));
  }
  return (
    <div class="columns top">
      <div class="stack">
        <Labelled
          label={field.label}
          hint="Each has `to` or `remove`, and `from`, `const` or `template`. It may have `enum`, `multiply`, `as` and `when`."
        >
          {(id) => <JsonArea id={id} rows={8} placeholder={EXAMPLE} value={rules} onChange={onChange} />}
        </Labelled>
        <Labelled label={isOfRequests ? "Our OpenRTB request" : "The DSP's response"}>
          {(id) => <Area id={id} rows={12} value={document} onChange={setTyped} />}
        </Labelled>
        <Problem text={example.error} />
        {!isOfRequests && (
          <div class="actions start">
            <Action label={`Ask ${id} for one`} run={ask} />
          </div>
        )}
      </div>
      {!document.trim() ? (
        <Empty>Give a document to try the rules on.</Empty>
      ) : (
        <When loaded={mapped}>
          {({ faults, steps, result, rules }) =>
            faults.length ? (
              faults.map((fault) => <Problem key={fault} text={fault} />)
            ) : (
              <>
                <Table
                  label={`Effects of the ${field.label.toLowerCase()}`}
                  rows={steps.map((patch, at) => ({ patch, rule: rules[at] }))}
                  empty="There are no rules, so the document stays as it is."
                  columns={[
                    { name: "Rule", look: "long", cell: ({ rule }) => <code>{asText(rule)}</code> },
                    { name: "Effect", look: "long", cell: ({ patch }) => effects(patch) },
                  ]}
                />
                <Code label={isOfRequests ? "What it is sent" : "What we read"} text={pretty(result)} />
              </>
            )
          }
        </When>
      )}
    </div>
  );
};

const SECTIONS: Section[] = ["request", "response"].map((side) => ({
  title: `${titled(side)}s`,
  fields: [
    {
      key: `mapping.${side}`,
      label: `${titled(side)} rules`,
      isUnlabelled: true,
      type: { Widget: Debugger, fits: () => true, isGroup: true },
    },
  ],
}));

export const Mapping = ({ id, dsp }: { id: string; dsp: JsonObject }): VNode => (
  <Editor subject={objectOf("dsps", id)} live={dsp} sections={SECTIONS} mayEdit isPart />
);
