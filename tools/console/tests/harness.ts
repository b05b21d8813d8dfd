// A real server and a publisher's site, both on loopback.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { test as base, expect } from "@playwright/test";

export { expect };

const ADSHARD = process.env.ADSHARD ?? "adshard";
const ANY_PORTS = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];

/** Runs the binary until it prints `ready`, and returns that with the way to stop it. */
export async function run(words, ready) {
  const child = spawn(ADSHARD, words);
  const [ended, stop] = [once(child, "exit"), () => (child.kill(), ended)];
  let printed = "";
  const found = new Promise((resolve) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => ready.test((printed += text)) && resolve(ready.exec(printed)[0]));
    }
  });
  return { stop, found: await Promise.race([found, ended.then(() => Promise.reject(new Error(printed)))]) };
}

async function connect(link, stop) {
  const [url, token] = link.split("#token=");
  async function api(call, body, as = token) {
    const [method, path] = call.split(" ");
    const sent = typeof body === "string" ? body : JSON.stringify(body);
    const reply = await fetch(`${url}api/v1${path}`, {
      method,
      headers: { authorization: `Bearer ${as}` },
      body: sent,
    });
    const text = await reply.text();
    if (!reply.ok) throw new Error(`${call}: ${text}`);
    return JSON.parse(text);
  }
  const ads = (await api("GET /status")).public_url;
  return {
    url,
    link,
    ads,
    api,
    stop,
    publish: (catalog) => api("POST /catalog?name=catalog.json", catalog),
    campaign: (id = "sale") => api(`GET /objects/campaigns/${encodeURIComponent(id)}`),
    issue: async (name, query) => (await api(`PUT /tokens/${name}?${query}`)).token,
    ask: async (request = { slots: [{ id: "top" }] }) =>
      (await fetch(`${ads}/v1/ads`, { method: "POST", body: JSON.stringify(request) })).json(),
    /** Signs in, and goes to a screen. */
    async open(page, screen = "", as = token) {
      await page.goto(`${url}#token=${as}`);
      await expect(page.getByRole("main")).toBeVisible();
      await page.goto(`${url}#/${screen}`);
    },
  };
}

export async function startEmpty() {
  const data = await mkdtemp(join(tmpdir(), "adshard-console-"));
  const { stop } = await run(["serve", "--data", data, "--shards", "2", ...ANY_PORTS], /console http/);
  const { stdout } = await promisify(execFile)(ADSHARD, ["console", "--data", data]);
  return connect(stdout.trim(), () => stop().then(() => rm(data, { recursive: true })));
}

export async function startDemo() {
  const { stop, found } = await run(["demo", ...ANY_PORTS], /http:\S+#token=\S+(?=\n)/);
  return connect(found, stop);
}

export const campaign = (more = {}) => ({
  id: "sale",
  advertiser: "acme",
  slots: ["top"],
  price: { cpm: "4.20" },
  creatives: [{ id: "hero", title: "Winter sale", landing_url: "https://acme.example.com/" }],
  ...more,
});

export const catalog = (more = {}) => ({ slots: [{ id: "top" }], campaigns: [campaign()], ...more });

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const field = (within, name) => within.getByLabel(name, { exact: true });

export async function save(within, version, name = "Save") {
  const page = within.page?.() ?? within;
  await button(within, name).click();
  await expect(page.getByText(`Version ${version} is live.`)).toBeVisible();
}

export const test = base.extend({
  // eslint-disable-next-line no-empty-pattern
  server: async ({}, use) => {
    const server = await startEmpty();
    await use(server);
    await server.stop();
  },
  /** Its `html` is its front page. */
  // eslint-disable-next-line no-empty-pattern
  site: async ({}, use) => {
    const site = { html: "", url: "" };
    const listener = createServer(({ url }, reply) =>
      reply.setHeader("content-type", "text/html").end(url === "/" ? site.html : ""),
    );
    await once(listener.listen(0, "127.0.0.1"), "listening");
    site.url = `http://127.0.0.1:${listener.address().port}`;
    await use(site);
    listener.close().closeAllConnections();
  },
  /** No test may see a script of the console's fail. */
  page: async ({ page }, use) => {
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("dialog", (dialog) => (dialog.type() === "beforeunload" || errors.push(dialog.message()), dialog.accept()));
    await use(page);
    expect(errors).toEqual([]);
  },
});
