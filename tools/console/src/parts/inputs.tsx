// Plain controls. Each is given its value, and tells of a new one.
import type { ComponentChildren as Children, VNode } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { causeOf } from "../api/client";
import { useGet, useSettled } from "../api/hooks";
import type { Listed, Page } from "../api/types";
import { pretty, same, type Value } from "../json";
import { go, here, useRoute } from "../route";
import { useSession } from "../session";
import { Message } from "./layout";

export interface Control<T> {
  value: T;
  onChange: (value: T) => void;
  /** That of its label, or else it needs a `label`. */
  id?: string;
  label?: string;
  required?: boolean;
  placeholder?: string;
}

/** Values to offer, or the kind of catalog object whose IDs are offered. */
export type Offers = readonly string[] | { kind: string };

export function Labelled(props: {
  label: string;
  hint?: string;
  wide?: boolean;
  /** What the server may call it, with spaces between. */
  keys?: string;
  children: (id: string) => Children;
}): VNode {
  const id = useId();
  return (
    <div class={props.wide ? "field wide" : "field"} data-key={props.keys}>
      <label for={id}>{props.label}</label>
      {props.children(id)}
      {props.hint && (
        <small>
          <Message text={props.hint} />
        </small>
      )}
    </div>
  );
}

/** Keeps the form from being sent while there is a `fault`. */
export function useFault<E extends HTMLInputElement | HTMLTextAreaElement>(fault: string): { current: E | null } {
  const element = useRef<E>(null);
  useLayoutEffect(() => element.current?.setCustomValidity(fault));
  return element;
}

function Offered({ id, offers, typed }: { id: string; offers: Offers; typed: string }): VNode {
  const [kind, search, { may }] = ["kind" in offers && offers.kind, useSettled(typed), useSession()];
  const { data } = useGet<Page<Listed>>(kind && may("viewer") ? `/objects/${kind}` : null, { search, limit: 30 });
  const all = "kind" in offers ? data?.items.map(({ id }) => id) : offers;
  return (
    <datalist id={id}>
      {all?.map((offer) => (
        <option key={offer} value={offer} />
      ))}
    </datalist>
  );
}

type TextProps = Control<string> & {
  offers?: Offers;
  type?: string;
  readOnly?: boolean;
  onKeyDown?: (event: KeyboardEvent) => void;
  onDone?: () => void;
};

export function Text({ value, onChange, label, offers, onDone, type = "text", ...rest }: TextProps): VNode {
  const [list, [isUsed, setUsed]] = [useId(), useState(false)];
  return (
    <>
      <input
        {...rest}
        {...({ type, list: offers && list } as object)}
        aria-label={label}
        autocomplete="off"
        spellcheck={false}
        value={value}
        onFocus={() => setUsed(true)}
        onInput={(event) => onChange(event.currentTarget.value)}
        onBlur={onDone}
      />
      {offers && isUsed && <Offered id={list} offers={offers} typed={value} />}
    </>
  );
}

export const Area = ({
  value,
  onChange,
  label,
  fault = "",
  rows = 4,
  ...rest
}: Control<string> & { fault?: string; rows?: number; class?: string }): VNode => (
  <textarea
    {...rest}
    ref={useFault<HTMLTextAreaElement>(fault)}
    rows={rows}
    aria-label={label}
    aria-invalid={!!fault}
    spellcheck={false}
    value={value}
    onInput={(event) => onChange(event.currentTarget.value)}
  />
);

/** Each option is its value and its name. A value that is none of them is offered too. */
export function Select({
  value,
  onChange,
  label,
  options,
  id,
  required,
}: Control<string> & { options: [string, string][] }): VNode {
  const all = options.some(([known]) => known === value) ? options : [[value, value], ...options];
  return (
    <select
      id={id}
      required={required}
      aria-label={label}
      value={value}
      onChange={(event) => onChange(event.currentTarget.value)}
    >
      {all.map(([known, name]) => (
        <option key={known} value={known}>
          {name}
        </option>
      ))}
    </select>
  );
}

export const Check = ({ value, onChange, label, children }: Control<boolean> & { children?: Children }): VNode => (
  <label class="check">
    <input
      type="checkbox"
      aria-label={label}
      checked={value}
      onChange={({ currentTarget }) => {
        // It changes only if `value` does.
        currentTarget.checked = value;
        onChange(!value);
      }}
    />
    {children}
  </label>
);

/** Enter or a comma ends a value, and so does leaving the field. A URL or a quoted one may have commas. */
export function Chips({
  value,
  onChange,
  required,
  placeholder,
  isOfUrls,
  ...rest
}: Control<string[]> & { offers?: Offers; isOfUrls?: boolean }): VNode {
  const [typed, setTyped] = useState("");
  const box = useRef<HTMLDivElement>(null);
  function add(text: string): void {
    const parts = [...text.matchAll(isOfUrls ? /\S+/g : /\s*"([^"]*)"|[^,\n\t]+/g)].map(([plain, quoted]) =>
      (quoted ?? plain).trim(),
    );
    setTyped("");
    if (parts.some(Boolean)) onChange([...new Set([...value, ...parts.filter(Boolean)])]);
  }
  function press(event: KeyboardEvent): void {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    add(typed);
  }
  function paste(event: ClipboardEvent): void {
    const text = event.clipboardData?.getData("text") ?? "";
    if (!/[\n\t]/.test(text)) return;
    event.preventDefault();
    add(typed + text);
  }
  function remove(at: number): void {
    onChange(value.toSpliced(at, 1));
    box.current?.querySelector("input")?.focus();
  }
  return (
    <div class="chips" ref={box} onPaste={paste}>
      {value.map((chip, at) => (
        <span key={at}>
          {chip}
          <button type="button" aria-label={`Remove ${chip}`} onClick={() => remove(at)}>
            ×
          </button>
        </span>
      ))}
      <Text
        {...rest}
        required={required && !value.length}
        placeholder={value.length ? "" : placeholder}
        value={typed}
        onChange={(text) =>
          !isOfUrls && text.endsWith(",") && text.split('"').length % 2 ? add(text) : setTyped(text)
        }
        onKeyDown={press}
        onDone={() => add(typed)}
      />
    </div>
  );
}

/** Any number but a short whole one becomes text, as on the server, so that `9.10` stays what it is. */
function readJson(text: string): Value {
  if (!text.trim()) return undefined;
  JSON.parse(text);
  const exact = (token: string): string => (/^("|\d{1,15}$)/.test(token) ? token : `"${token}"`);
  return JSON.parse(text.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g, exact)) as Value;
}

interface JsonProps extends Control<Value> {
  rows?: number;
  /** What is wrong with a value that is sound JSON. */
  check?: (value: Value) => string;
  /** It is no part of a catalog, so its numbers stay numbers. */
  isPlain?: boolean;
}

export function JsonArea({ value, onChange, check, isPlain, ...rest }: JsonProps): VNode {
  const [typed, setTyped] = useState({ text: pretty(value), value, fault: "" });
  const { text, fault } = same(typed.value, value) ? typed : { text: pretty(value), fault: "" };
  function type(text: string): void {
    try {
      const read = isPlain ? (JSON.parse(text) as Value) : readJson(text);
      const fault = check?.(read) ?? "";
      setTyped({ text, value: fault ? value : read, fault });
      if (!fault) onChange(read);
    } catch (error) {
      setTyped({ text, value, fault: `This is not JSON: ${causeOf(error)}` });
    }
  }
  return (
    <>
      <Area
        class="json"
        rows={Math.min(24, text.split("\n").length + 1)}
        {...rest}
        value={text}
        fault={fault}
        onChange={type}
      />
      {fault && (
        <small class="fault" role="alert">
          {fault}
        </small>
      )}
    </>
  );
}

interface FileProps {
  label: string;
  accept: string;
  /** Its form then waits. */
  isBusy: boolean;
  onChoose: (file: File) => void;
}

export const FileButton = ({ label, accept, isBusy, onChoose }: FileProps): VNode => (
  <label class="button">
    {label}
    <input
      class="unseen"
      type="file"
      ref={useFault<HTMLInputElement>(isBusy ? "Wait for the upload" : "")}
      accept={accept}
      onChange={({ currentTarget }) => {
        const file = currentTarget.files?.[0];
        currentTarget.value = "";
        if (file) onChoose(file);
      }}
    />
  </label>
);

/** A text that lives in the URL under `name`. */
export function UrlText({ name, ...rest }: { name: string } & Omit<TextProps, "value" | "onChange">): VNode {
  const value = useRoute().query[name] ?? "";
  const [typed, setTyped] = useState(value);
  useLayoutEffect(() => setTyped(value), [value]);
  useEffect(() => {
    if (typed === value) return;
    const timer = setTimeout(() => go(here({ [name]: typed, after: "" }), "replace"), 200);
    return () => clearTimeout(timer);
  }, [typed]);
  return <Text {...rest} value={typed} onChange={setTyped} />;
}
