// Edits one object. What is typed outlives a reload, and is joined with what others have saved meanwhile.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { causeOf, Refused } from "../api/client";
import { useTask } from "../api/hooks";
import { asObject, asText, isObject, same, type JsonObject, type Value } from "../json";
import { Check, JsonArea } from "../parts/inputs";
import { Card, Problem } from "../parts/layout";
import { Dialog, notify } from "../parts/overlays";
import { useSession } from "../session";
import { locate } from "./faults";
import type { Section } from "./fields";
import { Part, unknownKeys } from "./Form";
import { merge, type Clash } from "./merge";
import { ChangeOptions, publish, type Subject } from "./publish";

const ATTEMPTS = 5;

/** `base` is what was live when the typing began. */
interface Draft {
  base?: JsonObject;
  value: JsonObject;
  /** Its note and its schedule. */
  options?: JsonObject;
}

const draftKey = (caller: string, subject: Subject): string => `adshard.draft.${caller}.${subject.key}`;

export const hasDraft = (caller: string, subject: Subject): boolean => draftKey(caller, subject) in sessionStorage;

function useDraft(key: string): [Draft | undefined, (draft: Draft | undefined) => void] {
  const [draft, setDraft] = useState(
    () => (JSON.parse(sessionStorage.getItem(key) ?? "null") as Draft | null) ?? undefined,
  );
  const isKept = !!draft;
  useEffect(() => {
    const warn = (event: Event): void => event.preventDefault();
    if (isKept) addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [isKept]);
  function keep(draft: Draft | undefined): void {
    setDraft(draft);
    sessionStorage.removeItem(key);
    if (draft) sessionStorage.setItem(key, JSON.stringify(draft));
  }
  return [draft, keep];
}

interface Props {
  subject: Subject;
  /** Without it, the object is new and begins as `initial`. */
  live?: JsonObject;
  initial?: JsonObject;
  sections: Section[];
  mayEdit: boolean;
  /** Its sections are of only some keys, on purpose. */
  isPart?: boolean;
  /** Once it is live, or waits. */
  onSaved?: (value: JsonObject, isLive: boolean) => void;
}

export function Editor({ subject, live, initial = {}, sections, mayEdit, isPart, onSaved }: Props): VNode {
  const [draft, setDraft] = useDraft(draftKey(useSession().caller.name, subject));
  const [[isJson, setJson], [resets, setResets]] = [useState(false), useState(0)];
  const form = useRef<HTMLFormElement>(null);
  const [dispute, setDispute] = useState<{ draft: Draft; theirs?: JsonObject; clashes: Clash[] }>();
  const [task, value, base] = [useTask(), draft?.value ?? live ?? initial, draft ? draft.base : live];
  const keep = (value: JsonObject, options?: JsonObject): void =>
    setDraft(same(value, base ?? initial) && !options ? undefined : { base, value, options });
  const edit = (value: JsonObject): void => keep(value, draft?.options);
  const isChanged = !base || !same(value, base);

  async function save(mine: Draft, tries = 1): Promise<void> {
    try {
      const { change } = await publish(subject.edits(mine.base, mine.value), mine.options);
      setDraft(undefined);
      onSaved?.(mine.value, !change);
    } catch (error) {
      if (!(error instanceof Refused && error.status === 409) || tries === ATTEMPTS) throw error;
      const [theirs, clashes] = [await subject.read(mine.value), [] as Clash[]];
      if (same(theirs, mine.base)) throw error;
      if (!mine.base) throw new Error(`The ID \`${asText(mine.value.id)}\` is taken; choose another`, { cause: error });
      const joined = merge(mine.base, mine.value, theirs, (clash) => void clashes.push(clash));
      if (clashes.length) return setDispute({ draft: mine, theirs, clashes });
      await adopt(mine, theirs, joined, tries + 1);
      notify("It had been changed meanwhile. Those edits were kept with yours.", "plain");
    }
  }

  async function adopt(mine: Draft, theirs: JsonObject | undefined, joined: Value, tries = 1): Promise<void> {
    const next = isObject(joined) && !same(joined, theirs) ? { ...mine, base: theirs, value: joined } : undefined;
    setDraft(next);
    if (next) await save(next, tries);
  }

  function attempt(work: () => Promise<void>): Promise<void> {
    const located = (faults: string): string => (form.current ? locate(form.current, faults) : faults);
    located("");
    return task.run(() => work().catch((error) => Promise.reject(new Error(located(causeOf(error))))));
  }

  function submit(event: Event): void {
    event.preventDefault();
    if (isChanged) void attempt(() => save(draft ?? { value }));
  }

  /** What is not yet part of the draft would be lost with its control. */
  function show(isJson: boolean): void {
    const unfinished = form.current?.querySelector<HTMLInputElement>(".json:invalid, [type=file]:invalid");
    if (unfinished) unfinished.reportValidity();
    else setJson(isJson);
  }

  function discard(): void {
    setDraft(undefined);
    setResets(resets + 1);
    void task.run(() => Promise.resolve());
  }

  const others = unknownKeys(
    sections.flatMap(({ fields }) => fields),
    value,
  );
  return (
    <>
      <form class="stack" ref={form} onSubmit={submit}>
        <fieldset class="stack" key={resets} disabled={!mayEdit || task.isBusy}>
          {isJson ? (
            <Card title="As JSON" hint="It has the keys of the catalog file, also those that the form does not show.">
              <JsonArea
                label="JSON"
                value={value}
                onChange={(it) => edit(asObject(it))}
                check={(it) => (isObject(it) ? "" : "Write an object, in braces")}
              />
            </Card>
          ) : (
            sections.map((section) => (
              <Part key={section.title} {...section} value={value} onChange={edit} fixed={live && "id"} />
            ))
          )}
          {!isJson && !isPart && !!others.length && (
            <p class="hint">It also has {others.join(", ")}. Show it as JSON to edit those.</p>
          )}
        </fieldset>
        <div class="savebar stack">
          <Problem isWaiting text={task.error} />
          {draft?.options && <ChangeOptions value={draft.options} onChange={(options) => keep(value, options)} />}
          <div class="heading">
            <Check value={isJson} onChange={show}>
              Show as JSON
            </Check>
            {mayEdit && (
              <Check value={!!draft?.options} onChange={(has) => keep(value, has ? {} : undefined)}>
                Note or schedule
              </Check>
            )}
            {mayEdit && (
              <div class="actions">
                {draft && <span class="hint">Not saved</span>}
                <button type="button" disabled={!draft} onClick={discard}>
                  Discard
                </button>
                <button class="main" aria-disabled={task.isBusy || !isChanged}>
                  {draft?.options?.at ? "Schedule" : base ? "Save" : "Create"}
                </button>
              </div>
            )}
          </div>
        </div>
      </form>
      {dispute && (
        <Dispute
          clashes={dispute.clashes}
          onClose={() => setDispute(undefined)}
          onDecide={(decide) => {
            const { draft, theirs } = dispute;
            void attempt(() => adopt(draft, theirs, merge(draft.base, draft.value, theirs, decide)));
          }}
        />
      )}
    </>
  );
}

function Dispute(props: {
  clashes: Clash[];
  onDecide: (decide: (clash: Clash) => Value) => void;
  onClose: () => void;
}): VNode {
  const [chosen, setChosen] = useState(new Map<string, "mine" | "theirs">());
  function submit(): Promise<void> {
    props.onClose();
    return Promise.resolve(props.onDecide((clash) => clash[chosen.get(clash.path) ?? "theirs"]));
  }
  return (
    <Dialog title="Someone else changed this too" action="Save" onSubmit={submit} onClose={props.onClose}>
      <p>Choose which to keep. All other edits, theirs and yours, are kept.</p>
      {props.clashes.map((clash, at) => (
        <fieldset key={clash.path} class="choice">
          <legend>{clash.path || "The whole of it"}</legend>
          {(["mine", "theirs"] as const).map((side) => (
            <label key={side} class="check">
              <input
                type="radio"
                required
                name={`clash${at}`}
                onChange={() => setChosen(new Map(chosen).set(clash.path, side))}
              />
              {side === "mine" ? "Yours" : "Theirs"}: <code>{asText(clash[side]) || "(removed)"}</code>
            </label>
          ))}
        </fieldset>
      ))}
    </Dialog>
  );
}
