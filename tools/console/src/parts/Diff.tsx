// What a version or a change does, key by key.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Edit } from "../api/types";
import { counted } from "../format";
import { asText, byId, isObject, keysOf, member, same, type Value } from "../json";
import { Badge, Empty } from "./layout";
import { Table } from "./Table";

const AT_ONCE = 50;

interface Difference {
  path: string;
  before: Value;
  after: Value;
}

function differences(before: Value, after: Value, path: string[] = []): Difference[] {
  if (same(before, after)) return [];
  const [old, now] = [byId(before ?? []), byId(after ?? [])];
  let inner: Difference[] = [];
  if (old && now) {
    inner = [...new Set([...old.keys(), ...now.keys()])].flatMap((id) =>
      differences(old.get(id), now.get(id), [...path, id]),
    );
    // Only the order may have changed.
    if (!inner.length) [before, after] = [[...old.keys()], [...now.keys()]];
  } else if (isObject(before ?? {}) && isObject(after ?? {})) {
    inner = keysOf(before, after).flatMap((key) =>
      differences(member(before, key), member(after, key), [...path, key]),
    );
  }
  return inner.length ? inner : [{ path: path.join(" › "), before, after }];
}

export function Diff({ edits }: { edits: Edit[] }): VNode {
  const [shown, setShown] = useState(AT_ONCE);
  if (!edits.length) return <Empty>No edits are listed. The first version has none.</Empty>;
  return (
    <div class="stack">
      {edits.slice(0, shown).map(({ kind, id, before, after }) => {
        const name = id === null ? kind : `${kind}/${id}`;
        return (
          <div key={name} class="diff">
            <h3>
              {name} {before === null && <Badge tone="good">Added</Badge>}
              {after === null && <Badge tone="bad">Deleted</Badge>}
            </h3>
            <Table
              label={name}
              rows={differences(before, after)}
              empty="Nothing differs."
              columns={[
                { name: "Key", cell: ({ path }) => path || kind },
                { name: "Before", look: "long", cell: (it) => it.before != null && <del>{asText(it.before)}</del> },
                { name: "After", look: "long", cell: (it) => it.after != null && <ins>{asText(it.after)}</ins> },
              ]}
            />
          </div>
        );
      })}
      {edits.length > shown && (
        <button type="button" onClick={() => setShown(shown + AT_ONCE)}>
          Show more of {counted(edits.length, "edit")}
        </button>
      )}
    </div>
  );
}
