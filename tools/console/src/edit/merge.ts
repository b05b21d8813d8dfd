// Joins two people's edits of one object.
import { byId, isObject, keysOf, member, same, type Value } from "../json";

export interface Clash {
  path: string;
  mine: Value;
  theirs: Value;
}

/** `decide` is asked wherever both have changed one thing differently. */
export function merge(
  base: Value,
  mine: Value,
  theirs: Value,
  decide: (clash: Clash) => Value,
  path: string[] = [],
): Value {
  if (same(mine, base) || same(mine, theirs)) return theirs;
  if (same(theirs, base)) return mine;
  const inner = (key: string, ...sides: [Value, Value, Value]): Value => merge(...sides, decide, [...path, key]);
  if (isObject(mine) && isObject(theirs)) {
    const all = keysOf(theirs, mine).map((key): [string, Value] => [
      key,
      inner(key, member(base, key), member(mine, key), member(theirs, key)),
    ]);
    return Object.fromEntries(all.filter(([, value]) => value !== undefined));
  }
  const [old, own, other] = [base ?? [], mine, theirs].map(byId);
  if (old && own && other) {
    const shared = (one: Map<string, unknown>, two: Map<string, unknown>): string[] =>
      [...one.keys()].filter((id) => two.has(id));
    const [first, second] = same(shared(own, old), shared(old, own)) ? [other, own] : [own, other];
    const ids = [...new Set([...first.keys(), ...second.keys()])];
    return ids.map((id) => inner(id, old.get(id), own.get(id), other.get(id))).filter((item) => item !== undefined);
  }
  return decide({ path: path.join(" › "), mine, theirs });
}
