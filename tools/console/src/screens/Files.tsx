// The pictures and videos that were uploaded for creatives.
import type { VNode } from "preact";
import { change, path } from "../api/client";
import { useGet } from "../api/hooks";
import type { Asset, Page } from "../api/types";
import { count } from "../format";
import { Card, When } from "../parts/layout";
import { Action } from "../parts/overlays";
import { PAGE, Pager, Table } from "../parts/Table";
import { linkTo, useRoute } from "../route";
import { useSession } from "../session";

const WARNING = "It is gone for good, and no version that shows it can be rolled back to.";

export function Files(): VNode {
  const [{ adsUrl, may }, { after }] = [useSession(), useRoute().query];
  const loaded = useGet<Page<Asset & { campaign: string | null }>>("/assets", { after, limit: PAGE });
  return (
    <Card>
      <When loaded={loaded}>
        {(page) => (
          <>
            <Table
              label="Files"
              rows={page.items}
              keyOf={({ name }) => name}
              empty="None yet. Pictures and videos are uploaded in a campaign's creatives."
              columns={[
                {
                  name: "File",
                  cell: ({ name, url }) => (
                    <a href={adsUrl + url} target="_blank" rel="noreferrer">
                      {name}
                    </a>
                  ),
                },
                { name: "Pixels", cell: ({ size }) => size },
                { name: "Size", look: "figure", cell: ({ bytes }) => `${count(bytes / 1000)} kB` },
                {
                  name: "Shown by",
                  cell: ({ campaign }) =>
                    campaign === null ? "No campaign" : <a href={linkTo("campaigns", campaign)}>{campaign}</a>,
                },
                may("manager") && {
                  name: "Actions",
                  look: "buttons",
                  cell: ({ name, campaign }) =>
                    campaign === null && (
                      <Action
                        label="Delete"
                        about={name}
                        look="danger"
                        warning={WARNING}
                        run={() => change("DELETE", path`/assets/${name}`)}
                      />
                    ),
                },
              ]}
            />
            <Pager page={page} />
          </>
        )}
      </When>
    </Card>
  );
}
