// The sandboxed frame that an ad is shown in. It has no origin, so it cannot reach the page, its cookies or its storage.

import type { Ad } from "./api";
import { fill } from "./macros";

const SANDBOX = "allow-scripts allow-popups allow-popups-to-escape-sandbox";
const STYLE = `html,body{margin:0;height:100%;overflow:hidden}
a{display:flex;flex-direction:column;justify-content:center;gap:4px;height:100%;font:15px/1.3 system-ui,sans-serif;color:#111;background:#fff;text-decoration:none}
img,video{flex:1;min-height:0;width:100%;object-fit:contain}b,span{padding:0 12px}`;
/** It runs in the frame of an ad that we lay out. The server fills a landing page's client macros from the link. */
const ON_CLICK = `const a=document.querySelector("a"),url=a.href;let down;
onpointerdown=e=>down=e;
a.onclick=e=>{const d=down||e,at={down_x:d.clientX|0,down_y:d.clientY|0,up_x:e.clientX|0,up_y:e.clientY|0};
a.href=url+"&"+new URLSearchParams({...at,slot_width:innerWidth,slot_height:innerHeight,screen_width:screen.width,screen_height:screen.height});
parent.postMessage(at,"*")}`;
const HEIGHTS = { picture: 250, text: 72 };

export function element<Name extends keyof HTMLElementTagNameMap>(
  name: Name,
  properties: Partial<HTMLElementTagNameMap[Name]> = {},
  style = "",
  owner: Document = document,
): HTMLElementTagNameMap[Name] {
  const made = Object.assign(owner.createElement(name), properties);
  if (style) made.style.cssText = style;
  return made;
}

/** Built as elements and then written out, so that an ad's texts stay text. */
function layOut({ content, click_url }: Ad): string {
  const page = document.implementation.createHTMLDocument("");
  const link = element("a", { href: click_url, target: "_blank", rel: "noopener sponsored" }, "", page);
  if (content.video) {
    const video = element("video", { src: content.video.url, autoplay: true, defaultMuted: true, playsInline: true }, "", page);
    link.append(video);
  } else if (content.image_url) {
    link.append(element("img", { src: content.image_url, alt: "" }, "", page));
  }
  if (content.title) link.append(element("b", { textContent: content.title }, "", page));
  if (content.description) link.append(element("span", { textContent: content.description }, "", page));
  return `${link.outerHTML}<script>${ON_CLICK}</script>`;
}

/** Whether it brings its own HTML. A native bid's markup is JSON. */
export function hasMarkup({ content }: Ad): boolean {
  return content.markup !== undefined && content.format !== "native";
}

export function frame(ad: Ad, slot: HTMLElement, title: string): HTMLIFrameElement {
  const { content } = ad;
  const [width, height] = slot.dataset.adshardSize?.split("x").map(Number) ?? [];
  const hasPicture = hasMarkup(ad) || (content.image_url ?? content.video) !== undefined;
  const own = hasMarkup(ad) ? content : {};
  const size = { width: own.width ?? width, height: own.height ?? height ?? (hasPicture ? HEIGHTS.picture : HEIGHTS.text) };
  const made = element("iframe", { title }, `display:block;border:0;max-width:100%;height:${size.height}px`);
  made.style.width = size.width ? `${size.width}px` : "100%";
  made.setAttribute("sandbox", SANDBOX);
  const values = { slot_width: size.width ?? slot.clientWidth, slot_height: size.height };
  made.srcdoc = hasMarkup(ad)
    ? `<!doctype html><base target="_blank"><body style="margin:0;overflow:hidden">${fill(content.markup ?? "", values)}`
    : `<!doctype html><style>${STYLE}</style>${layOut(ad)}`;
  return made;
}
