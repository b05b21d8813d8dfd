// The screen and all its filters are in the URL's fragment, as in `#/reports?by=slot`.
import { queryText, token, type Query } from "./api/client";
import { Store, useStore } from "./store";

export interface Route {
  screen: string;
  query: Record<string, string | undefined>;
}

function read(): Route {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (location.hash.startsWith("#token=") && given) {
    history.replaceState(null, "", "#/");
    token.set(given);
  }
  const [, screen = "", query] = /^#\/?([^?]*)(.*)$/s.exec(location.hash) ?? [];
  return { screen, query: Object.fromEntries(new URLSearchParams(query)) };
}

const route = new Store(read());
addEventListener("hashchange", () => route.set(read()));

/** The filters that each screen was left with. */
const left = new Map<string, Route["query"]>();
const remember = (): unknown => left.set(route.value.screen, route.value.query);
route.listen(remember);
remember();

/** A list as it was left, if that was on this tab of it. */
export const backTo = (screen: string, tab?: string): string =>
  link(screen, (left.get(screen)?.tab ?? screen) === (tab ?? screen) ? { ...left.get(screen), tab } : { tab });

export const useRoute = (): Route => useStore(route);

export const link = (screen: string, query: Query = {}): string => `#/${screen}${queryText(query)}`;

/** This screen with some of its query changed. */
export const here = (changes: Query): string => link(route.value.screen, { ...route.value.query, ...changes });

/** What is typed replaces its step in the history. */
export function go(to: string, how: "push" | "replace" = "push"): void {
  history[`${how}State`](null, "", to);
  route.set(read());
}

/** The screen of one catalog object. */
export function linkTo(kind: string, id: string, query: Query = {}): string {
  const own = { campaigns: "campaign", dsps: "dsp" }[kind];
  return own ? link(own, { id, ...query }) : link("object", { kind, id, ...query });
}
