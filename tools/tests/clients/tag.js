// Runs one scene with the web tag of the server at the given URL, and prints what happened.
import { browse } from "./browser.js";

const [, , server, scene, link] = process.argv;
const slot = (id, more = "") => `<div id="${id}" data-adshard-slot="${id}" data-adshard-size="300x200" ${more}></div>`;
const html = (body) => `<!doctype html><body style="margin:0">${body}<script async src="${server}/tag.js"></script>`;
const gap = `<div style="height:2000px"></div>`;
const refusing = `<script>__tcfapi = (_, __, tell) => tell({ gdprApplies: true, tcString: "", eventStatus: "tcloaded" })</script>`;
const files = {
  "/page": html(slot("top") + slot("side") + slot("void", 'data-adshard-count=""')),
  "/long": html(gap + slot("top") + gap),
  "/one": html(slot("top")),
  "/silent": html(`<script>__tcfapi = () => {}</script>${slot("top")}`),
  "/refusing": html(refusing + slot("top")),
};
const isImpression = (message) => message.url().includes("/v1/impression/");
const inside = (page, id) => page.frameLocator(`#${id} iframe`);
const stored = (page) => page.evaluate(() => Object.keys(localStorage).map((key) => key.split(".")[1]).sort());

function record(page, part) {
  const requests = [];
  page.on("request", (request) => request.url().includes(part) && requests.push(request));
  return requests;
}

/** Does something, and waits for this many answers to URLs that have `part`. */
async function until(page, part, count, act) {
  await Promise.all([page.waitForResponse((reply) => reply.url().includes(part) && --count === 0), act()]);
}

const scenes = {
  async page(page, site) {
    const asked = record(page, "/web/ads");
    await until(page, "/v1/impression/", 2, () => page.goto(`${site}/page`, { waitUntil: "commit" }));
    const opened = page.waitForEvent("popup");
    await until(page, "/clicked", 1, () => inside(page, "top").locator("a").click());
    const popup = await opened;
    await popup.waitForURL(/landing/);
    await Promise.all([page.waitForRequest(/v1\/click/), inside(page, "side").locator("a").click()]);
    return {
      asked: asked.map((request) => request.postDataJSON().slots.map(({ id }) => id)),
      states: await page.$$eval("[data-adshard-slot]", (slots) => slots.map(({ dataset }) => dataset.adshardState)),
      labels: await page.locator(".adshard-label").allInnerTexts(),
      texts: [await inside(page, "top").locator("b").innerText(), await inside(page, "side").locator("p").innerText()],
      landed: new URL(popup.url()).search,
    };
  },

  // The page's clock stands still but for `runFor`, so that the second is exact.
  async visibility(page, site) {
    const sent = record(page, "/v1/impression/");
    await page.clock.install({ time: 0 });
    await page.clock.pauseAt(60_000);
    await until(page, "/v1/render/", 1, () => page.goto(`${site}/long`));
    const counts = [];
    for (const [share, ms] of [[0, 5000], [0.45, 5000], [1, 900], [0.2, 900], [0.55, 900], [0.6, 100], [1, 5000]]) {
      await page.locator("iframe").evaluate(reveal, share);
      await page.clock.runFor(ms);
      // Requests are heard of in order, so this one comes after any impression's.
      await until(page, "/one", 1, () => page.evaluate(() => fetch("/one").then(() => 0)));
      counts.push(sent.length);
    }
    return counts;
  },

  async retry(page, site) {
    let failures = 0;
    await page.route("**/v1/impression/**", (route) => (++failures % 2 ? route.abort() : route.fulfill({ status: 503 })));
    await until(page, "/v1/impression/", 1, () => page.goto(`${site}/one`));
    const before = await stored(page);
    await page.goto("about:blank");
    await page.unrouteAll();
    const [reply] = await Promise.all([page.waitForResponse(isImpression), page.goto(`${site}/long`)]);
    await page.waitForFunction(() => localStorage.length === 1);
    return { failures, before, status: reply.status(), after: await stored(page) };
  },

  async hide(page, site) {
    await page.goto(`${site}/one`);
    const first = await inside(page, "top").locator("b").innerText();
    await page.getByRole("button", { name: "Hide" }).click();
    await until(page, "/v1/feedback/", 1, () => page.getByRole("button", { name: "This ad", exact: true }).click());
    const left = await page.locator("iframe").count();
    await page.reload();
    return [first, left, await inside(page, "top").locator("b").innerText()];
  },

  async consent(page, site) {
    await until(page, "/web/ads", 1, () => page.goto(`${site}/one`));
    const [asked, before] = [record(page, "/web/ads"), await stored(page)];
    const after = [];
    for (const path of ["silent", "refusing"]) {
      await until(page, "/web/ads", 1, () => page.goto(`${site}/${path}`));
      after.push(await stored(page));
    }
    const { device, privacy } = asked[0].postDataJSON();
    return { before, after, id: device.id ?? null, gdpr: privacy.gdpr };
  },

  async preview(page, site) {
    const titles = [];
    for (const url of [link, `${site}/one${new URL(link).search}`]) {
      await until(page, "/v1/impression/", 1, () => page.goto(url));
      titles.push(await page.frameLocator("iframe").locator("b").innerText());
    }
    return titles;
  },
};

/** Scrolls until this share of the frame is in view, and waits until observers have been told. */
function reveal(frame, share) {
  const { top, height } = frame.getBoundingClientRect();
  scrollBy(0, top - innerHeight + share * height);
  return new Promise((told) => new IntersectionObserver(() => told()).observe(frame));
}

await browse(files, async (browser, site) => scenes[scene](await browser.newPage(), site));
