// Runs Prebid.js in Chromium against the server at the given URL, and prints what each slot shows.
import { readFile } from "node:fs/promises";
import { browse } from "./browser.js";

const [, , server] = process.argv;
const slots = ["top", "side"];
const files = {
  "/": `<!doctype html><script src="/prebid.js"></script>${slots.map((slot) => `<iframe name="${slot}"></iframe>`).join("")}`,
  "/prebid.js": await readFile(new URL("node_modules/prebid.js/dist/not-for-prod/prebid.js", import.meta.url)),
};

await browse(files, async (browser, site) => {
  const page = await browser.newPage();
  const counted = new Set();
  const done = Promise.all([
    page.waitForResponse((reply) => reply.url().includes("/sync?")),
    page.waitForResponse((reply) => reply.url().includes("/v1/impression/") && counted.add(reply.url()).size === 2),
  ]);
  await page.goto(site);
  const seen = await page.evaluate(auction, { server, slots });
  for (const slot of slots) {
    seen[slot].text = (await page.frameLocator(`[name=${slot}]`).frameLocator("iframe").locator("p, a").innerText()).trim();
  }
  await done;
  return seen;
});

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
