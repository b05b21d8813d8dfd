// The sandboxed frame that an ad is shown in.
//
// A `data:` page has an origin of its own that matches no other, so it cannot reach the page, its cookies or its storage.
// `allow-same-origin` only lets it use the frames that it makes itself, as many tags do.

import type { Ad } from "./api";
import { fill } from "./macros";

const SANDBOX = "allow-scripts allow-same-origin allow-popups allow-popups-to-escape-sandbox";
const STYLE = "html,body{margin:0;height:100%;overflow:hidden}";
const LAYOUT = `a{display:flex;flex-direction:column;justify-content:center;gap:4px;height:100%;font:15px/1.3 system-ui,sans-serif;color:#111;background:#fff;text-decoration:none}
img,video{flex:1;min-height:0;width:100%;object-fit:contain}b,span{padding:0 12px}`;
/**
 * It runs first in every frame. Cookies and storage would throw there, and stop a tag, so it puts empty ones in their place.
 * It tells of rendering and of clicks, and adds a click's values to our own link, for the landing page's client macros.
 */
const PRELUDE = `{const empty={getItem:()=>null,setItem(){},removeItem(){},clear(){},key:()=>null,length:0};
for(const name of["localStorage","sessionStorage"])Object.defineProperty(window,name,{value:empty});
Object.defineProperty(Document.prototype,"cookie",{get:()=>"",set(){}});
addEventListener(document.currentScript.dataset.ready,()=>parent.postMessage({event:"render"},"*"));
let down;addEventListener("pointerdown",e=>down=e,true);
for(const type of["click","auxclick"])addEventListener(type,e=>{const a=e.target.closest?.("a[href]"),d=down||e;if(!a||e.button>1)return;
const at={down_x:d.clientX|0,down_y:d.clientY|0,up_x:e.clientX|0,up_y:e.clientY|0};
if(a.dataset.click)a.href=a.dataset.click+"&"+new URLSearchParams({...at,slot_width:innerWidth,slot_height:innerHeight,screen_width:screen.width,screen_height:screen.height});
parent.postMessage({...at,event:"click"},"*")},true)}`;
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
  link.dataset.click = click_url;
  return `<style>${LAYOUT}</style>${link.outerHTML}`;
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
  const made = element("iframe", { title }, `display:block;border:0;height:${size.height}px`);
  made.style.width = size.width ? `${size.width}px` : "100%";
  // HTML keeps its size, so that what is cut off does not count as seen.
  if (!hasMarkup(ad)) made.style.maxWidth = "100%";
  made.setAttribute("sandbox", SANDBOX);
  const values = { slot_width: size.width ?? slot.clientWidth, slot_height: size.height };
  // A tag has rendered once it is read, whatever its pixels do. A picture of ours must have arrived.
  const [ready, body] = hasMarkup(ad) ? ["DOMContentLoaded", fill(content.markup ?? "", values)] : ["load", layOut(ad)];
  const base = element("base", { href: `${location.origin}/`, target: "_blank" }).outerHTML;
  const page = `<!doctype html>${base}<style>${STYLE}</style><script data-ready="${ready}">${PRELUDE}</script><body>${body}`;
  made.src = `data:text/html;charset=utf-8,${encodeURIComponent(page)}`;
  return made;
}
