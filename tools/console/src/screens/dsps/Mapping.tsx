// Tries a DSP's mapping rules on a document, one after another, before they are saved.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { callForText, causeOf } from "../../api/client";
import { useLoad, useSettled } from "../../api/hooks";
import { publish } from "../../edit/publish";
import {
  asList,
  asText,
  orNone,
  pretty,
  same,
  valueAt,
  withValue,
  type Json,
  type JsonObject,
  type Value,
} from "../../json";
import { Code, indented } from "../../parts/Code";
import { Area, JsonArea, Labelled } from "../../parts/inputs";
import { Badge, Card, Problem, Tabs, When } from "../../parts/layout";
import { Action } from "../../parts/overlays";
import { Table } from "../../parts/Table";
import { here, useRoute } from "../../route";
import { exampleFor, sound } from "./Trial";

const EXAMPLE = '[\n  { "to": "imp[].floor_cents", "from": "imp[].bidfloor", "multiply": 100 }\n]';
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

function Side({ id, dsp, side }: { id: string; dsp: JsonObject; side: string }): VNode {
  const key = `mapping.${side}`;
  // `base` is the DSP as it was when the typing began, so that another's edit is not overwritten.
  const [[draft, setDraft], [typed, setTyped]] = [useState<{ base: Value; rules: Value }>(), useState<string>()];
  const example = useLoad(side === "request" ? id : null, () => sound(id, { request: exampleFor(dsp) }));
  const [rules, document] = [
    draft ? draft.rules : valueAt(dsp, key),
    typed ?? indented(example.data?.openrtb_request ?? ""),
  ];
  const settled = useSettled(JSON.stringify([rules, document]), 250);
  const mapped = useLoad(document.trim() ? settled : null, () => map(rules, document));
  async function save(): Promise<void> {
    const before = same(draft?.base, valueAt(dsp, key)) ? dsp : withValue(dsp, key, draft?.base);
    await publish([{ kind: "dsps", id, before, after: withValue(dsp, key, orNone(asList(rules))) }]);
    setDraft(undefined);
  }
  async function ask(): Promise<void> {
    const { reply, bids } = await sound(id, { request: exampleFor(dsp), send: true });
    if (!reply) throw new Error(`It gave no response: ${bids[0]?.reason} ${bids[0]?.detail}`);
    setTyped(indented(reply));
  }
  return (
    <div class="columns top">
      <Card title="Rules and document" actions={draft && <Action label="Save the rules" look="main" run={save} />}>
        <Labelled
          label="Rules"
          hint="Each has `to` or `remove`, and `from`, `const` or `template`. It may have `enum`, `multiply`, `as` and `when`."
        >
          {(id) => (
            <JsonArea
              id={id}
              rows={10}
              placeholder={EXAMPLE}
              value={rules}
              onChange={(rules) => setDraft({ base: draft ? draft.base : valueAt(dsp, key), rules })}
            />
          )}
        </Labelled>
        <Labelled label={side === "request" ? "Our OpenRTB request" : "The DSP's response"}>
          {(id) => <Area id={id} rows={14} value={document} onChange={setTyped} />}
        </Labelled>
        <Problem text={example.error} />
        {side === "response" && (
          <div class="actions start">
            <Action label={`Ask ${id} for one`} run={ask} />
          </div>
        )}
      </Card>
      <Card title="What they do" hint={document.trim() ? undefined : "Give a document to try the rules on."}>
        {document.trim() && (
          <When loaded={mapped}>
            {({ faults, steps, result, rules }) =>
              faults.length ? (
                faults.map((fault) => <Problem key={fault} text={fault} />)
              ) : (
                <>
                  <Table
                    label="Rules"
                    rows={steps.map((patch, at) => ({ patch, rule: rules[at] }))}
                    empty="There are no rules, so the document stays as it is."
                    columns={[
                      { name: "Rule", look: "long", cell: ({ rule }) => <code>{asText(rule)}</code> },
                      { name: "Effect", look: "long", cell: ({ patch }) => effects(patch) },
                    ]}
                  />
                  <Code label="Result" text={pretty(result)} />
                </>
              )
            }
          </When>
        )}
      </Card>
    </div>
  );
}

export function Mapping(props: { id: string; dsp: JsonObject }): VNode {
  const { side = "request" } = useRoute().query;
  const sides = Object.entries({ request: "Of requests", response: "Of responses" });
  return (
    <>
      <Tabs label="Direction" tabs={sides.map(([key, name]) => [name, here({ side: key }), key === side])} />
      {/* Both stay, so that neither loses what was typed. */}
      {sides.map(([key]) => (
        <div key={key} hidden={key !== side}>
          <Side {...props} side={key} />
        </div>
      ))}
    </>
  );
}
