// Each core's load, and the commands that rearrange it.
import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { change, get } from "../api/client";
import { useLoad, useTask } from "../api/hooks";
import { Form } from "../edit/Form";
import { brief, count, counted, duration, percent } from "../format";
import { asText, pretty, type JsonObject } from "../json";
import { Bar } from "../parts/Chart";
import { Code } from "../parts/Code";
import { Labelled, Text } from "../parts/inputs";
import { Badge, Card, Facts, Problem, Screen, When } from "../parts/layout";
import { Action, Dialog, notify, Opener } from "../parts/overlays";
import { Table } from "../parts/Table";
import { useSession } from "../session";

interface Shard {
  shard: number;
  cpu: number;
  partitions: number;
  requests: number;
  forwarded: number;
  cpu_seconds: number;
  queue_delay_seconds: number;
  shed_share: number;
  journal_failing: boolean;
  catalog_version: number;
  users: number;
  connections: number;
  /** Since it was last read. */
  rate?: number;
  busy?: number;
}

async function moving(route: string, query?: Record<string, string>): Promise<void> {
  const { partitions } = await change<{ partitions: number }>("POST", route, { query });
  notify(`${counted(partitions, "partition")} moved.`);
}

function Move({ shards }: { shards: Shard[] }): VNode {
  const [form, setForm] = useState<JsonObject>({ to: "0" });
  return (
    <Opener label="Move partitions">
      {(close) => (
        <Dialog
          title="Move partitions"
          action="Move"
          onClose={close}
          onSubmit={() => moving("/routing/move", { partitions: asText(form.partitions), to: asText(form.to) })}
        >
          <Form
            value={form}
            onChange={setForm}
            fields={[
              {
                key: "partitions",
                label: "Partitions",
                required: true,
                placeholder: "e.g. 7,100-199",
                hint: "From 0 to 4095",
              },
              {
                key: "to",
                label: "To",
                type: "select",
                options: shards.map(({ shard }) => [`${shard}`, `Shard ${shard}`]),
              },
            ]}
          />
        </Dialog>
      )}
    </Opener>
  );
}

function User(): VNode {
  const [[id, setId], [found, setFound], task] = [useState(""), useState<{ id: string; known: unknown }>(), useTask()];
  const ask = async (what: string, id: string): Promise<void> =>
    setFound({ id, known: await change("POST", `/users/${what}`, { body: { id } }) });
  return (
    <Card title="One user" hint="What the shard that owns a device has about it: frequency counts, audiences and tags.">
      <form class="toolbar" onSubmit={(event) => (event.preventDefault(), task.run(() => ask("inspect", id)))}>
        <Labelled label="Device ID">{(label) => <Text id={label} required value={id} onChange={setId} />}</Labelled>
        <button>Inspect</button>
      </form>
      <Problem isWaiting text={task.error} />
      {found && <Code label={found.id} text={pretty(found.known)} />}
      {found && (
        <div class="actions start">
          <Action
            label="Reset frequency counts"
            warning={`Capped ads can show to \`${found.id}\` again.`}
            run={() => ask("reset", found.id)}
          />
        </div>
      )}
    </Card>
  );
}

function state({ journal_failing, shed_share, partitions }: Shard): VNode {
  if (journal_failing) return <Badge tone="bad">Journal failing</Badge>;
  if (shed_share > 0) return <Badge tone="bad">Refusing {percent(shed_share)}</Badge>;
  return partitions ? <Badge tone="good">Serving</Badge> : <Badge>Drained</Badge>;
}

export function Shards(): VNode {
  const [{ may, program, uptime_seconds, catalog_version }, last] = [
    useSession(),
    useRef<{ at: number; shards: Shard[] }>(undefined),
  ];
  async function read(): Promise<Shard[]> {
    const [shards, at, old] = [await get<Shard[]>("/shards"), performance.now() / 1000, last.current];
    last.current = { at, shards };
    return shards.map((now, nth) => {
      const then = old?.shards[nth];
      const each = (key: "requests" | "cpu_seconds"): number | undefined =>
        old && then && Math.max(0, now[key] - then[key]) / (at - old.at);
      return { ...now, rate: each("requests"), busy: each("cpu_seconds") };
    });
  }
  const loaded = useLoad("shards", read, 1);
  const actions = may("operator") && (
    <>
      <Action
        label="Rebalance"
        warning="Load is measured for ten seconds, and partitions then move until it is even. No request fails."
        run={() => moving("/routing/rebalance")}
      />
      <Move shards={loaded.data ?? []} />
      <Action
        label="Checkpoint"
        run={() => change("POST", "/checkpoint").then(() => notify("The checkpoint is written."))}
      />
      <Action
        label="Upgrade"
        warning="The server hands its ports to the program that is now on its disk. No connection is refused."
        run={() => change("POST", "/upgrade").then(() => notify("The new program is taking over."))}
      />
    </>
  );
  const command = ({ shard, partitions }: Shard): VNode =>
    partitions ? (
      <Action
        label="Drain"
        about={`shard ${shard}`}
        warning="Its users move to the other shards, with their counts."
        run={() => moving(`/shards/${shard}/drain`)}
      />
    ) : (
      <Action label="Resume" about={`shard ${shard}`} run={() => moving(`/shards/${shard}/resume`)} />
    );
  const minutes = Math.floor(uptime_seconds / 60);
  return (
    <Screen title="Shards" actions={actions}>
      <Card>
        <Facts
          facts={[
            ["Program", program],
            ["Up for", minutes < 120 ? counted(minutes, "minute") : counted(Math.floor(minutes / 60), "hour")],
            ["Catalog version", catalog_version],
          ]}
        />
        <When loaded={loaded}>
          {(rows) => (
            <Table
              label="Shards"
              rows={rows}
              empty=""
              columns={[
                {
                  name: "Shard",
                  cell: ({ shard, cpu }) => (
                    <>
                      {shard} <small>on CPU {cpu}</small>
                    </>
                  ),
                },
                { name: "State", cell: state },
                {
                  name: "Load",
                  cell: ({ busy }) => (
                    <span class="meter">
                      <Bar share={busy ?? 0} />
                      {percent(busy)}
                    </span>
                  ),
                },
                { name: "Requests/s", look: "figure", cell: ({ rate }) => brief(rate) },
                { name: "Forwarded", look: "figure", cell: (it) => percent(it.forwarded / (it.requests || 1)) },
                { name: "Queue", look: "figure", cell: (it) => duration(it.queue_delay_seconds) },
                { name: "Partitions", look: "figure", cell: (it) => count(it.partitions) },
                { name: "Users", look: "figure", cell: (it) => count(it.users) },
                { name: "Connections", look: "figure", cell: (it) => count(it.connections) },
                rows.some((it) => it.catalog_version !== catalog_version) && {
                  name: "Version",
                  look: "figure",
                  cell: (it) => it.catalog_version,
                },
                may("operator") && rows.length > 1 && { name: "Actions", look: "buttons", cell: command },
              ]}
            />
          )}
        </When>
      </Card>
      {may("manager") && <User />}
    </Screen>
  );
}
