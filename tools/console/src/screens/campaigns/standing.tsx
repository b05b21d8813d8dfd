// How a campaign stands, in a badge and a bar.
import type { VNode } from "preact";
import type { Standing } from "../../api/types";
import { percent, titled } from "../../format";
import { Bar } from "../../parts/Chart";
import { Badge } from "../../parts/layout";

export const ATTENTION = {
  blocked: "Blocked",
  behind: "Behind its pace",
  spent: "Used up before its end",
  spent_today: "Used up for today",
  idle: "No impressions today",
};

export function State({ standing }: { standing?: Standing | null }): VNode | null {
  if (!standing) return null;
  const { state, attention } = standing;
  return attention ? (
    <Badge tone={attention === "blocked" ? "bad" : "warn"}>{ATTENTION[attention]}</Badge>
  ) : (
    <Badge tone={state === "running" ? "good" : "plain"}>{titled(state)}</Badge>
  );
}

export function Progress({ standing }: { standing: Standing | null }): VNode | null {
  if (standing?.delivered == null) return null;
  const { delivered, due, limit } = standing;
  return (
    <span class="meter" title={`Of the ${limit}${due === null ? "" : `. ${percent(due)} is due by now`}`}>
      <Bar share={delivered} mark={due} />
      {percent(delivered)}
    </span>
  );
}
