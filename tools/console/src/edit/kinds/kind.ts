// How a kind of catalog object is described.
import { type Role } from "../../api/types";
import { titled } from "../../format";
import { type JsonObject } from "../../json";
import { type Field, type Section } from "../fields";
import { ID } from "../terms";

export interface Kind {
  /** Of several, and of one. */
  names: [string, string];
  /** What they are for, to someone who has none. */
  purpose: string;
  /** The screen that lists them. */
  screen: string;
  /** The keys that a list shows. */
  columns: string[];
  sections: Section[];
  initial?: JsonObject;
  /** By default a manager. */
  editor?: Role;
}

export const choice = (key: string, label: string, ...values: string[]): Field => ({
  key,
  label,
  type: "select",
  options: values.map((value) => [value, titled(value) || "Default"]),
});
export const list = (key: string, label: string, more: Partial<Field> = {}): Field => ({
  key,
  label,
  type: "list",
  ...more,
});
export const basics = (...fields: Field[]): Section => ({ title: "Basics", fields: [ID, ...fields] });
export const parent = (key: string): Field => ({ key, label: titled(key), offers: { kind: `${key}s` } });
