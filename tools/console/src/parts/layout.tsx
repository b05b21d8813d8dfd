// What screens are put together from.
import type { ComponentChildren as Children, VNode } from "preact";
import { useEffect } from "preact/hooks";
import { UNREACHABLE } from "../api/client";
import type { Loaded } from "../api/hooks";
import { timeIn } from "../format";
import { useSession } from "../session";

interface ScreenProps {
  title: string;
  up?: [string, string];
  badge?: Children;
  actions?: Children;
  children: Children;
}

export function Screen({ title, up, badge, actions, children }: ScreenProps): VNode {
  useEffect(() => void (document.title = `${title} · adshard`), [title]);
  return (
    <>
      <div class="heading">
        {up && (
          <a class="up" href={up[1]}>
            ← {up[0]}
          </a>
        )}
        <h1>{title}</h1>
        {badge}
        <div class="actions">{actions}</div>
      </div>
      {children}
    </>
  );
}

export const Card = (props: { title?: string; hint?: string; actions?: Children; children: Children }): VNode => (
  <section class="card">
    {props.title && (
      <div class="heading">
        <h2>{props.title}</h2>
        <div class="actions">{props.actions}</div>
      </div>
    )}
    {props.hint && (
      <p class="hint">
        <Message text={props.hint} />
      </p>
    )}
    {props.children}
  </section>
);

/** Each tab is its name, its link and whether it is the one that is shown. */
export const Tabs = ({ label, tabs }: { label: string; tabs: [string, string, boolean][] }): VNode => (
  <nav class="tabs" aria-label={label}>
    {tabs.map(([name, to, isCurrent]) => (
      <a key={name} href={to} aria-current={isCurrent ? "page" : undefined}>
        {name}
      </a>
    ))}
  </nav>
);

export type Tone = "good" | "warn" | "bad" | "plain";

export const Badge = ({ tone = "plain", children }: { tone?: Tone; children: Children }): VNode => (
  <span class={`badge ${tone}`}>{children}</span>
);

/** The server puts names in backticks. */
export const Message = ({ text }: { text: string }): VNode => (
  <>{text.split("`").map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>
);

/** Each line is a fault. That the server is out of reach is said once for the screen, unless someone `isWaiting` here. */
export function Problem({ text, isWaiting }: { text?: string; isWaiting?: boolean }): VNode | null {
  if (!text || (text === UNREACHABLE && !isWaiting)) return null;
  return (
    <div class="note bad" role="alert">
      {text.split("\n").map((line, at) => (
        <p key={at}>
          <Message text={line.charAt(0).toUpperCase() + line.slice(1)} />
        </p>
      ))}
    </div>
  );
}

export const Empty = ({ children }: { children: Children }): VNode => <p class="empty">{children}</p>;

export function When<T>({ loaded, children }: { loaded: Loaded<T>; children: (data: T) => Children }): VNode {
  const { data, error, isStale } = loaded;
  return (
    <div class="stack" aria-busy={isStale}>
      <Problem text={error} isWaiting={data === undefined} />
      {data === undefined ? !error && <Empty>Loading…</Empty> : children(data)}
    </div>
  );
}

export const Tiles = ({ tiles }: { tiles: [string, Children][] }): VNode => (
  <dl class="tiles">
    {tiles.map(([name, value]) => (
      <div key={name}>
        <dt>{name}</dt>
        <dd>{value}</dd>
      </div>
    ))}
  </dl>
);

export const Facts = ({ facts }: { facts: [string, Children][] }): VNode => (
  <dl class="facts">
    {facts
      .filter(([, value]) => value != null && value !== "")
      .map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
  </dl>
);

export function Time({ at }: { at: string | null }): VNode | null {
  const { timezone } = useSession();
  return at ? (
    <time dateTime={at} title={timezone}>
      {timeIn(timezone, at)}
    </time>
  ) : null;
}
