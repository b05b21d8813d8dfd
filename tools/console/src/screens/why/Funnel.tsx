// Where a campaign loses the requests for its slots.
import type { VNode } from "preact";
import { useGet } from "../../api/hooks";
import type { Counts } from "../../api/types";
import { counted, percent } from "../../format";
import { Bar } from "../../parts/Chart";
import { Card, Empty, Message, When } from "../../parts/layout";
import { reasonName, remedyFor, stageOf, STAGES } from "../../reasons";
import { link } from "../../route";
import { useSession } from "../../session";

interface Delivery {
  held_back_by: string | null;
  sampled: number;
  outcomes: Counts;
}

function Steps({ sampled, outcomes }: Delivery): VNode {
  const losses = Object.entries(outcomes)
    .filter(([code]) => code !== "served")
    .sort(([, a], [, b]) => b - a);
  const leftAfter = (stage: number): number =>
    losses.reduce((left, [code, share]) => (stageOf(code) > stage ? left + share : left), outcomes.served ?? 0);
  return (
    <ol class="bars funnel">
      <li>
        <span>{counted(sampled, "recent request")} for its slots</span>
        <Bar share={1} />
        <b>100%</b>
      </li>
      {STAGES.map(({ name }, stage) => (
        <li key={name}>
          <span>{name}</span>
          <Bar share={leftAfter(stage)} />
          <b>{percent(leftAfter(stage))}</b>
          {losses
            .filter(([code]) => stageOf(code) === stage)
            .map(([code, share]) => (
              <small key={code}>
                <b>−{percent(share)}</b> {reasonName(code)}. <Message text={remedyFor(code)} />
              </small>
            ))}
        </li>
      ))}
    </ol>
  );
}

export function Funnel({ campaign }: { campaign: string }): VNode {
  const [loaded, { may }] = [useGet<Delivery[]>("/delivery", { campaign }, 15), useSession()];
  return (
    <Card
      title="Why isn't it serving more?"
      actions={may("trafficker") && <a href={link("why", { tab: "request", campaign })}>Explain one request</a>}
    >
      <When loaded={loaded}>
        {([delivery]) => (
          <>
            {delivery?.held_back_by && (
              <p class="note warn">
                <span>
                  <b>{reasonName(delivery.held_back_by)}.</b> <Message text={remedyFor(delivery.held_back_by)} />
                </span>
              </p>
            )}
            {delivery?.sampled ? (
              <Steps {...delivery} />
            ) : (
              <Empty>The log has no request for its slots from the last hour.</Empty>
            )}
          </>
        )}
      </When>
    </Card>
  );
}
