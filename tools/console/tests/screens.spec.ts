// Every screen, full and empty, passes axe and fits its window. With SCREENSHOTS=DIR it is also photographed.
import AxeBuilder from "@axe-core/playwright";
import { button, expect, startDemo, test } from "./harness";

const SHOTS = process.env.SCREENSHOTS;
const LOOKS = [
  ["light", 1440],
  ["dark", 390],
  ["dark", 1440],
  ["light", 390],
].slice(0, SHOTS ? 4 : 2);

/** A screen, and the buttons to press on it. */
const ALWAYS = [
  "overview",
  "campaigns",
  "campaigns?tab=advertisers",
  "campaign",
  "why",
  "why?tab=request",
  "why?tab=past",
  "slots",
  "audiences",
  "rules",
  "dsps",
  "reports",
  "changes",
  "changes?tab=approvals",
  "changes?tab=blocks",
  "shards",
  "settings",
  "settings?tab=files",
  "access",
  "access?tab=audit",
];
const WHEN_EMPTY = [
  "object?kind=slots",
  "object?kind=rotations",
  "object?kind=filters",
  "dsp",
  "version?id=1",
  "audiences|Upload a list",
  "access|New token",
  "nowhere",
];
const WHEN_FULL = [
  "campaign?id=trail_runners",
  "campaign?id=winter_sale&tab=settings",
  "campaign?id=spring_sale&tab=settings",
  "campaign?id=spring_sale|Preview",
  "campaigns|Choose this page|Edit",
  "why?campaign=winter_sale",
  "why?tab=request|Explain",
  "slots|Tag of home_feed",
  "object?kind=slots&id=article_banner",
  "audiences|Compare buyers|Compare subscribers",
  "object?kind=rules&id=no_bids_for_children",
  "dsp?id=gamma",
  "dsp?id=alpha&tab=trial|Send it to alpha",
  "dsp?id=beta&tab=mapping",
  "dsp?id=alpha&tab=settings",
  "reports?by=slot,os&range=today&columns=all",
  "version?id=2",
  "change?id=1",
  "overview|Emergency block",
];

async function inspect(page, name) {
  await expect(page.getByRole("heading", { level: 1 })).toBeVisible();
  await expect(page.locator("[aria-busy=true], [role=alert], button[aria-disabled=true]:not(.savebar *)")).toHaveCount(
    0,
  );
  for (const [colorScheme, width] of LOOKS) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 900 });
    const { violations } = await new AxeBuilder({ page }).setLegacyMode().exclude("iframe").analyze();
    expect
      .soft(
        violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
        `${name}, ${colorScheme}`,
      )
      .toEqual([]);
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), name).toBe(width);
    if (SHOTS)
      await page.screenshot({
        path: `${SHOTS}/${colorScheme}-${width}/${name.replace(/\W+/g, "-")}.png`,
        fullPage: true,
      });
  }
  await page.setViewportSize({ width: 1440, height: 900 });
}

async function visit(page, server, state, screens) {
  test.setTimeout(600_000);
  await server.open(page);
  for (const entry of screens) {
    const [screen, ...presses] = entry.split("|");
    await page.goto("about:blank");
    await page.goto(`${server.url}#/${screen}`);
    for (const name of presses) await button(page, name).or(page.getByRole("checkbox", { name })).click();
    await inspect(page, `${state} ${entry}`);
  }
}

test("the screens of an empty server", async ({ page, server }) => {
  await page.goto(server.url);
  await inspect(page, "empty sign-in");
  await visit(page, server, "empty", [...ALWAYS, ...WHEN_EMPTY]);
});

test("the screens of the demo, whose link signs in", async ({ page }) => {
  const demo = await startDemo();
  try {
    const mapping = { request: [{ to: "imp[].cents", from: "imp[].bidfloor", multiply: 100 }, { remove: "regs" }] };
    await demo.api("PATCH /objects/dsps/beta?note=Floors+in+cents", { mapping, timeout_ms: 120 });
    await demo.api("PUT /blocks/domain/casino.example?note=Complaints");
    await demo.api("PUT /policy?low=1&high=1");
    await demo.api(
      "PATCH /objects/campaigns/city_breaks?note=Agreed+by+phone",
      { price: { cpm: "2.60" } },
      await demo.issue("sales", "role=trafficker&expires=90d"),
    );
    await expect.poll(async () => (await demo.api("GET /live")).points.length).toBeGreaterThan(2);
    const { request_id } = await demo.ask({
      device: { id: "visitor-3" },
      attributes: { age: 30 },
      slots: [{ id: "article_banner" }],
    });
    await visit(page, demo, "full", [...WHEN_FULL, `why?tab=past&request=${request_id}`, ...ALWAYS.toReversed()]);
  } finally {
    await demo.stop();
  }
});
