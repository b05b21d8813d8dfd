// All that has changed the catalog, or is about to.
import { type VNode } from "preact";
import { useGet } from "../../api/hooks";
import { type Change, type Page } from "../../api/types";
import { Screen, Tabs } from "../../parts/layout";
import { link, useRoute } from "../../route";
import { Approvals } from "./Approvals";
import { Blocks } from "./Blocks";
import { Versions } from "./Versions";

export function Changes(): VNode {
  const { tab = "versions" } = useRoute().query;
  const waiting = useGet<Page<Change>>("/changes", {}, 10).data?.items.filter(
    ({ state }) => state === "waiting",
  ).length;
  const tabs = Object.entries({
    versions: "Versions",
    approvals: `Approvals and schedule${waiting ? ` (${waiting})` : ""}`,
    blocks: "Emergency blocks",
  });
  return (
    <Screen title="Changes">
      <Tabs
        label="Kinds of change"
        tabs={tabs.map(([key, name]) => [name, link("changes", { tab: key }), key === tab])}
      />
      {tab === "blocks" ? <Blocks /> : tab === "approvals" ? <Approvals /> : <Versions />}
    </Screen>
  );
}
