// adshard's web tag. It finds a page's slots, asks for all their ads at once, and shows them.

import { type AdResponse, texts } from "./api";
import { consent } from "./consent";
import { Queue } from "./queue";
import { show } from "./show";
import { deviceId, open } from "./storage";

const SLOTS = "[data-adshard-slot]";
const MAX_SLOTS = 64;

const endpoint = new URL("web/ads", (document.currentScript as HTMLScriptElement).src);
const queue = new Queue();
/** For each slot that has been asked for: what takes its ads off. A newer request replaces the list. */
const shown = new WeakMap<HTMLElement, (() => void)[]>();

function settle(slot: HTMLElement, state: "filled" | "empty" | "failed"): void {
  slot.dataset.adshardState = state;
  slot.dispatchEvent(new CustomEvent(`adshard:${state}`, { bubbles: true }));
}

async function ask(slots: HTMLElement[]): Promise<AdResponse> {
  const config = window.adshardConfig ?? {};
  const { privacy, mayStore } = await consent(config.privacy);
  const storage = open(config.test && !mayStore ? undefined : mayStore);
  queue.use(storage);
  const request = {
    device: { id: config.deviceId ?? deviceId(storage), width: innerWidth, height: innerHeight },
    attributes: config.attributes,
    privacy,
    site: config.site,
    test: config.test,
    preview: new URLSearchParams(location.search).get("adshard_preview") ?? undefined,
    slots: slots.map(({ dataset }) => ({ id: dataset.adshardSlot, count: Number(dataset.adshardCount) >>> 0 || undefined })),
  };
  // As plain text, which needs no preflight.
  const reply = await fetch(endpoint, { method: "POST", body: JSON.stringify(request), credentials: "omit" });
  if (!reply.ok) throw new Error(await reply.text());
  return (await reply.json()) as AdResponse;
}

async function fill(slots: HTMLElement[]): Promise<void> {
  const lists = slots.map((slot) => {
    const list = [...(shown.get(slot) ?? [])];
    shown.set(slot, list);
    return list;
  });
  const response = await ask(slots).catch((error: unknown) => console.warn("adshard:", error));
  for (const detail of response?.warnings ?? []) {
    console.warn("adshard:", detail);
    dispatchEvent(new CustomEvent("adshard:warning", { detail }));
  }
  slots.forEach((slot, at) => {
    const [list, ads] = [lists[at], response?.slots[at]?.ads];
    if (!list || shown.get(slot) !== list) return;
    if (!ads) return settle(slot, "failed");
    list.splice(0).forEach((remove) => remove());
    // Others would count a test as real.
    const own = response?.test ? ads.map((ad) => ({ ...ad, trackers: {} })) : ads;
    list.push(...own.map((ad) => show(ad, slot, queue, { ...texts, ...window.adshardConfig?.texts })));
    settle(slot, ads.length > 0 ? "filled" : "empty");
  });
}

async function refresh(slots: Iterable<HTMLElement> = document.querySelectorAll<HTMLElement>(SLOTS)): Promise<void> {
  for (const rest = [...slots]; rest.length > 0; ) await fill(rest.splice(0, MAX_SLOTS));
}

function start(): void {
  let isDue = false;
  const fillNew = (): void => {
    isDue = false;
    void refresh([...document.querySelectorAll<HTMLElement>(SLOTS)].filter((slot) => !shown.has(slot)));
  };
  const observer = new MutationObserver(() => {
    if (!isDue) setTimeout(fillNew, 50);
    isDue = true;
  });
  observer.observe(document.documentElement, { childList: true, subtree: true });
  fillNew();
}

// A page that includes the tag twice must not ask twice.
if (!window.adshard) {
  window.adshard = { refresh };
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", start);
  else start();
}
