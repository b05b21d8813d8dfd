// How a form is described.
import type { ComponentType } from "preact";
import type { JsonObject, Value } from "../json";
import type { Control, Offers } from "../parts/inputs";

export type Widget = ComponentType<Control<Value> & { field: Field }>;

export interface Field {
  /** Keys with dots between. */
  key: string;
  label: string;
  /** By default `text`. */
  type?: "text" | "area" | "flag" | "select" | "list" | "moment" | "rows" | "pairs" | "json" | Custom;
  hint?: string;
  placeholder?: string;
  required?: boolean;
  wide?: boolean;
  /** Of a group whose label would only repeat what is beside it. */
  isUnlabelled?: boolean;
  offers?: Offers;
  /** Of `select`, and of the values of `pairs`. No value means the `placeholder`, or else the first. */
  options?: [string, string][];
  /** Of `rows`: each one's fields, what one is called, and what a new one has. */
  fields?: Field[];
  noun?: string;
  initial?: JsonObject;
}

export interface Custom {
  Widget: Widget;
  /** A value that does not fit is shown as JSON, so that nothing of it is lost. */
  fits: (value: Value) => boolean;
  /** Whether it has several controls, each with its own label. */
  isGroup?: boolean;
}

export interface Section {
  title: string;
  hint?: string;
  /** It begins folded, unless one of its fields has a value. */
  isRare?: boolean;
  fields: Field[];
}
