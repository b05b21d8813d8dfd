// Targeting as the builder has it. The server reads the text, and this writes it.

/** As the server gives it. */
export type Outline = { all: Outline[] } | { any: Outline[] } | { not: Outline } | { is: Condition };

export interface Condition {
  attribute: string;
  /** `in`, `not in`, `has`, `not has` or a comparison. */
  operator: string;
  values: string[];
}

export interface Group {
  mode: "all" | "any" | "not all" | "not any";
  items: (Group | Condition)[];
}

const OPPOSITES = { all: "not all", any: "not any", "not all": "all", "not any": "any" } as const;

function itemOf(outline: Outline): Group | Condition {
  if ("is" in outline) return outline.is;
  if ("all" in outline) return { mode: "all", items: outline.all.map(itemOf) };
  if ("any" in outline) return { mode: "any", items: outline.any.map(itemOf) };
  const inner = itemOf(outline.not);
  if ("mode" in inner) return { ...inner, mode: OPPOSITES[inner.mode] };
  return inner.operator === "has" ? { ...inner, operator: "not has" } : { mode: "not any", items: [inner] };
}

export function treeOf(outline: Outline): Group {
  const item = itemOf(outline);
  return "mode" in item ? item : { mode: "all", items: [item] };
}

const quoted = (value: string): string =>
  /^[\p{L}\p{N}_.+-]+$/u.test(value) ? value : `"${value.replace(/["\\]/g, "\\$&")}"`;

function conditionText({ attribute, operator, values }: Condition): string {
  if (operator.endsWith("has")) return `${operator} ${attribute}`;
  if (operator.endsWith("in") && values.length !== 1)
    return `${attribute} ${operator} [${values.map(quoted).join(", ")}]`;
  return `${attribute} ${{ in: "=", "not in": "!=" }[operator] ?? operator} ${quoted(values[0] ?? "")}`;
}

export function textOf({ mode, items }: Group, isInner = false): string {
  const parts = items.map((item) => ("mode" in item ? textOf(item, true) : conditionText(item)));
  const text = parts.join(mode.endsWith("all") ? " and " : " or ");
  if (text && mode.startsWith("not")) return `not (${text})`;
  return isInner && parts.length > 1 ? `(${text})` : text;
}
