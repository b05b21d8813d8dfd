// Runs Prebid.js in Chromium against the server at the given URL, and prints what each slot shows.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const [, , server] = process.argv;
const slots = ["top", "side"];
const script = await readFile(new URL("node_modules/prebid.js/dist/not-for-prod/prebid.js", import.meta.url));
const frames = slots.map((slot) => `<iframe name="${slot}"></iframe>`).join("");
const site = createServer((request, response) => {
  const isScript = request.url === "/prebid.js";
  response.setHeader("content-type", isScript ? "text/javascript; charset=utf-8" : "text/html");
  response.end(isScript ? script : `<!doctype html><script src="/prebid.js"></script>${frames}`);
}).listen(0, "127.0.0.1");
await once(site, "listening");

// No name resolves, so the browser can reach only loopback.
const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"];
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
try {
  const page = await browser.newPage();
  const counted = new Set();
  const done = Promise.all([
    page.waitForResponse((reply) => reply.url().includes("/sync?")),
    page.waitForResponse((reply) => reply.url().includes("/v1/impression/") && counted.add(reply.url()).size === 2),
  ]);
  await page.goto(`http://127.0.0.1:${site.address().port}/`);
  const seen = await page.evaluate(auction, { server, slots });
  for (const slot of slots) {
    seen[slot].text = (await page.frameLocator(`[name=${slot}]`).frameLocator("iframe").locator("p, a").innerText()).trim();
  }
  await done;
  console.log(JSON.stringify(seen));
} finally {
  await browser.close();
  site.close();
}

async function auction({ server, slots }) {
  const { pbjs } = window;
  await new Promise((ready) => pbjs.que.push(ready));
  pbjs.setConfig({
    s2sConfig: {
      accountId: "1",
      enabled: true,
      bidders: ["adshard"],
      allowUnknownBidderCodes: true,
      timeout: 10000,
      endpoint: `${server}/openrtb2/auction`,
      syncEndpoint: `${server}/cookie_sync`,
    },
  });
  const adUnits = slots.map((slot) => ({
    code: slot,
    mediaTypes: { banner: { sizes: [[300, 250]] } },
    bids: [{ module: "pbsBidAdapter", ortb2Imp: { ext: { prebid: { storedrequest: { id: slot } } } } }],
  }));
  await pbjs.requestBids({ adUnits, timeout: 20000 });
  const show = (slot) => {
    const targeting = pbjs.getAdserverTargetingForAdUnitCode(slot);
    pbjs.renderAd(document.querySelector(`[name=${slot}]`).contentDocument, targeting.hb_adid);
    return [slot, { bidder: targeting.hb_bidder, bucket: targeting.hb_pb }];
  };
  return Object.fromEntries(slots.map(show));
}
