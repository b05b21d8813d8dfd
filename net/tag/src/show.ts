// Puts one ad on the page, with its label and its buttons, and reports what happens to it.

import type { Ad, Texts } from "./api";
import { element, frame, hasMarkup } from "./frame";
import { fill } from "./macros";
import type { Queue } from "./queue";
import { whenSeen } from "./visibility";

const BAR = "display:flex;gap:8px;align-items:center;font:12px/24px system-ui,sans-serif";
const BUTTON = "font:inherit;color:inherit;background:none;border:0;padding:0 4px;cursor:pointer;text-decoration:underline";

/** Returns what takes it off again. */
export function show(ad: Ad, slot: HTMLElement, queue: Queue, texts: Texts): () => void {
  const label = ad.interaction?.label ?? texts.label;
  const [box, bar, inner] = [element("div", { className: "adshard-ad" }, "overflow:hidden"), element("div", {}, BAR), frame(ad, slot, label)];
  // These may be lost, and are not sent again.
  const tell = (event: string, values: Record<string, unknown> = {}): void => {
    const ours = ["impression", "click"].includes(event) ? [] : [ad.impression_url.replace("/v1/impression/", `/v1/${event}/`)];
    const all = { ...values, slot_width: inner.clientWidth, slot_height: inner.clientHeight };
    for (const url of [...ours, ...(ad.trackers?.[event] ?? []).map((url) => fill(url, all))]) {
      fetch(url, { mode: "no-cors", keepalive: true, credentials: "include" }).catch(() => undefined);
    }
  };
  let stopWatching: (() => void) | undefined;
  const onMessage = ({ source, data }: MessageEvent<Record<string, unknown> | null>): void => {
    if (source !== inner.contentWindow) return;
    if (data?.event === "render" && !stopWatching) {
      tell("render");
      stopWatching = whenSeen(inner, () => {
        queue.add(ad.impression_url);
        tell("impression");
        tell("viewable");
      });
    } else if (data?.event === "click" && navigator.userActivation?.hasBeenActive !== false) {
      tell("click", data);
      // Its link passes us by.
      if (hasMarkup(ad) && !ad.content.markup?.includes(ad.click_url.slice(-32))) {
        fetch(ad.click_url, { redirect: "manual", keepalive: true, credentials: "omit" }).catch(() => undefined);
      }
    }
  };
  const remove = (): void => {
    stopWatching?.();
    removeEventListener("message", onMessage);
    box.remove();
  };
  const button = (textContent: string, onclick: () => void): HTMLElement =>
    element("button", { type: "button", textContent, onclick }, BUTTON);

  bar.append(element("span", { className: "adshard-label", textContent: label }, "margin-right:auto"));
  if (ad.feedback_url) {
    const choice = (what: "ad" | "advertiser" | "category"): HTMLElement =>
      button(texts[what], () => {
        queue.add(`${ad.feedback_url}&hide=${what}`);
        remove();
      });
    const hide = button(texts.hide, () => {
      const first = choice("ad");
      hide.replaceWith(first, choice("advertiser"), choice("category"));
      first.focus();
    });
    bar.append(hide);
  }
  if (ad.interaction?.close_after !== undefined) {
    const close = button(texts.close, () => {
      tell("close");
      remove();
    });
    setTimeout(() => bar.append(close), ad.interaction.close_after * 1000);
  }
  addEventListener("message", onMessage);
  box.append(bar, inner);
  slot.append(box);
  return remove;
}
