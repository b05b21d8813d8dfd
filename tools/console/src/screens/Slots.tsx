import type { VNode } from "preact";
import type { Listed } from "../api/types";
import { Dialog, Opener } from "../parts/overlays";
import { Screen } from "../parts/layout";
import type { Column } from "../parts/Table";
import { useRoute } from "../route";
import { KindTabs, NewButton, ObjectList } from "./Objects";
import { Tag } from "./SlotTag";

const TAG: Column<Listed> = {
  name: "Tag",
  look: "buttons",
  cell: ({ id, object }) => (
    <Opener label="Tag" about={`of ${id}`}>
      {(close) => (
        <Dialog title={`The tag of ${id}`} onClose={close}>
          <Tag id={id} slot={object} />
        </Dialog>
      )}
    </Opener>
  ),
};

export function Slots(): VNode {
  const { tab = "slots" } = useRoute().query;
  return (
    <Screen title="Slots" actions={<NewButton kind={tab} />}>
      <KindTabs screen="slots" current={tab} />
      <ObjectList key={tab} kind={tab} more={tab === "slots" ? [TAG] : []} />
    </Screen>
  );
}
