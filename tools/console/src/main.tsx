// The console: its screens, and the frame around them.
import { render, type ComponentType, type VNode } from "preact";
import { useEffect, useErrorBoundary, useRef, useState } from "preact/hooks";
import { causeOf, token } from "./api/client";
import { useGet } from "./api/hooks";
import type { Role, Status } from "./api/types";
import { KINDS } from "./edit/kinds";
import { keepFocus } from "./focus";
import { Empty, Problem, Screen } from "./parts/layout";
import { Notices } from "./parts/overlays";
import { link, useRoute } from "./route";
import { Access } from "./screens/Access";
import { Audiences } from "./screens/Audiences";
import { Campaign } from "./screens/campaigns/Campaign";
import { Campaigns } from "./screens/campaigns/Campaigns";
import { OneChange } from "./screens/changes/Approvals";
import { BlockButton } from "./screens/changes/Blocks";
import { Changes } from "./screens/changes/Changes";
import { OneVersion } from "./screens/changes/Versions";
import { Dsp, Dsps } from "./screens/dsps/Dsps";
import { OneObject, Rules, Settings } from "./screens/Objects";
import { Overview } from "./screens/Overview";
import { Reports } from "./screens/Reports";
import { Shards } from "./screens/Shards";
import { SignIn } from "./screens/SignIn";
import { Slots } from "./screens/Slots";
import { Why } from "./screens/why/Why";
import { ANY_SCOPE, OWN_CAMPAIGNS, SessionContext, sessionOf, useSession } from "./session";
import { useStore } from "./store";

interface Entry {
  screen: string;
  Shown: ComponentType;
  /** Its name in the menu, or else the screen that it is under. */
  name?: string;
  under?: string;
  role: Role;
  scopes?: string[];
}

const SCREENS: Entry[] = [
  { screen: "overview", name: "Overview", Shown: Overview, role: "monitor" },
  { screen: "campaigns", name: "Campaigns", Shown: Campaigns, role: "viewer", scopes: OWN_CAMPAIGNS },
  { screen: "why", name: "Why not serving?", Shown: Why, role: "viewer" },
  { screen: "slots", name: "Slots", Shown: Slots, role: "viewer" },
  { screen: "audiences", name: "Audiences", Shown: Audiences, role: "viewer" },
  { screen: "rules", name: "Rules", Shown: Rules, role: "viewer" },
  { screen: "dsps", name: "DSPs", Shown: Dsps, role: "viewer" },
  { screen: "reports", name: "Reports", Shown: Reports, role: "viewer", scopes: ANY_SCOPE },
  { screen: "changes", name: "Changes", Shown: Changes, role: "viewer" },
  { screen: "shards", name: "Shards", Shown: Shards, role: "monitor" },
  { screen: "settings", name: "Settings", Shown: Settings, role: "viewer" },
  { screen: "access", name: "Access", Shown: Access, role: "monitor", scopes: ANY_SCOPE },
  { screen: "campaign", under: "campaigns", Shown: Campaign, role: "viewer", scopes: OWN_CAMPAIGNS },
  { screen: "dsp", under: "dsps", Shown: Dsp, role: "viewer" },
  { screen: "object", Shown: OneObject, role: "viewer" },
  { screen: "version", under: "changes", Shown: OneVersion, role: "viewer" },
  { screen: "change", under: "changes", Shown: OneChange, role: "viewer" },
];

function Guarded({ Shown }: { Shown: ComponentType }): VNode {
  const [error] = useErrorBoundary(console.error) as [unknown, unknown];
  return error ? (
    <Screen title="This screen failed">
      <Problem text={causeOf(error)} />
    </Screen>
  ) : (
    <Shown />
  );
}

function signOut(): void {
  sessionStorage.clear();
  token.set("");
}

function Frame({ problem }: { problem?: string }): VNode {
  const [{ may, caller }, { screen, query }] = [useSession(), useRoute()];
  const allowed = SCREENS.filter(({ role, scopes }) => may(role, scopes));
  const entry = screen ? allowed.find((it) => it.screen === screen) : allowed[0];
  const section = entry?.name ? entry.screen : (entry?.under ?? KINDS.get(query.kind ?? "")?.screen);
  const [place, main, [isOpen, setOpen]] = [
    JSON.stringify([screen, query.kind, query.id, query.copy]),
    useRef<HTMLElement>(null),
    useState(false),
  ];
  const shownPlace = useRef(place);
  useEffect(() => {
    if (shownPlace.current !== place) main.current?.focus({ preventScroll: true });
    shownPlace.current = place;
    scrollTo(0, 0);
  }, [place]);
  return (
    <div class="frame">
      <header class={isOpen ? "side open" : "side"}>
        <button class="skip" onClick={() => main.current?.focus()}>
          Skip to content
        </button>
        <a class="brand" href="#/">
          adshard
        </a>
        <button class="menu" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          Menu
        </button>
        <nav aria-label="Screens" onClick={() => setOpen(false)}>
          {allowed.map(
            (it) =>
              it.name && (
                <a key={it.screen} href={link(it.screen)} aria-current={it.screen === section ? "page" : undefined}>
                  {it.name}
                </a>
              ),
          )}
        </nav>
        <div class="foot stack tight">
          {may("trafficker") && <BlockButton />}
          <span class="hint">
            Signed in as <b>{caller.name}</b>
          </span>
          <button onClick={signOut}>Sign out</button>
        </div>
      </header>
      <main ref={main} tabIndex={-1} class="stack">
        <Problem isWaiting text={problem} />
        {entry ? (
          <Guarded key={place} Shown={entry.Shown} />
        ) : (
          <Screen title="Not here">
            <Empty>There is no such screen, or your token cannot see it.</Empty>
          </Screen>
        )}
        <Notices />
      </main>
    </div>
  );
}

function SignedIn(): VNode {
  const { data, error } = useGet<Status>("/status", {}, 20);
  if (!data)
    return (
      <main class="stack alone">
        <Problem isWaiting text={error} />
      </main>
    );
  return (
    <SessionContext.Provider value={sessionOf(data)}>
      <Frame problem={error} />
    </SessionContext.Provider>
  );
}

function Console(): VNode {
  const given = useStore(token);
  return given ? <SignedIn key={given} /> : <SignIn />;
}

keepFocus();
render(<Console />, document.getElementById("console") ?? document.body);
