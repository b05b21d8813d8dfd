// Catalog objects are edited as plain JSON, so that keys which no form knows are kept.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export interface JsonObject {
  [key: string]: Json | undefined;
}
/** `undefined` is that there is none. */
export type Value = Json | undefined;

export const isObject = (value: Value): value is JsonObject =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const isScalar = (value: Value): boolean => typeof value !== "object" || value === null;

export const asObject = (value: Value): JsonObject => (isObject(value) ? value : {});

/** In a catalog, a lone value stands for a list of one. */
export const asList = (value: Value): Json[] =>
  (Array.isArray(value) ? value : [value ?? null]).filter((it) => it !== null);

export const asText = (value: Value): string =>
  typeof value === "object" && value ? JSON.stringify(value) : `${value ?? ""}`;

/** A catalog also takes `yes`, `no`, `on` and `off`. */
export const isOn = (value: Value): boolean => /^(true|yes|on)$/i.test(asText(value).trim());

export const keysOf = (...values: Value[]): string[] => [
  ...new Set(values.flatMap((value) => Object.keys(asObject(value)))),
];

/** Never one of a prototype's. */
export const member = (value: Value, key: string): Value =>
  isObject(value) && Object.hasOwn(value, key) ? (value[key] ?? undefined) : undefined;

/** As the server reads them: `5` is `"5"`, and null is no value. */
export function same(a: Value, b: Value): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, at) => same(item, b[at]));
  if (isObject(a) && isObject(b)) return keysOf(a, b).every((key) => same(member(a, key), member(b, key)));
  return isScalar(a) && isScalar(b) && (a == null) === (b == null) && asText(a) === asText(b);
}

/** `path` is keys with dots between. */
export const valueAt = (object: Value, path: string): Value => path.split(".").reduce(member, object);

/** A copy. With `undefined` the key goes, and so does a map that this leaves empty. */
export function withValue(object: Value, path: string, value: Value): JsonObject {
  const [key = "", ...rest] = path.split(".");
  const inner = rest.length ? withValue(member(object, key), rest.join("."), value) : value;
  const copy = { ...asObject(object), [key]: inner };
  if (inner === undefined || (rest.length && !keysOf(inner).length)) delete copy[key];
  return copy;
}

export const orNone = <T extends string | Json[]>(value: T): T | undefined => (value.length ? value : undefined);

/** The items of a list by their IDs, if each has its own. */
export function byId(value: Value): Map<string, Json> | undefined {
  if (!Array.isArray(value)) return undefined;
  const all = new Map(value.map((item) => [asText(member(item, "id")), item]));
  return all.size === value.length && !all.has("") ? all : undefined;
}

export const pretty = (value: unknown): string => JSON.stringify(value, null, 2) ?? "";
