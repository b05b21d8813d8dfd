// Chromium, and a publisher's site on loopback for it to visit.
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

// No name resolves, so the browser can reach only loopback.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"];

/** `files` has each path's text. `visit` is given the browser and the site's URL, and what it returns is printed. */
export async function browse(files, visit) {
  const site = createServer((request, response) => {
    const [path] = request.url.split("?");
    response.setHeader("content-type", `text/${path.endsWith(".js") ? "javascript" : "html"}; charset=utf-8`);
    response.end(files[path]);
  }).listen(0, "127.0.0.1");
  await once(site, "listening");
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
  try {
    console.log(JSON.stringify(await visit(browser, `http://127.0.0.1:${site.address().port}`)));
  } finally {
    await browser.close();
    site.close();
  }
}
