import { button, campaign, expect, field, test } from "./harness";

const NAME = `"'><img src=x onerror=alert(1)><i id=planted>/?#&`;
const HTML = `<i id=planted>Tag</i><script>parent.localStorage.clear(); alert(2)</script><img src=x onerror=alert(3)>`;

// Without the policy too, so that neither defence hides a hole in the other.
for (const bypassCSP of [false, true]) {
  test.describe(bypassCSP ? "with no content security policy" : "as it is served", () => {
    test.use({ bypassCSP });

    test("markup in names and creatives stays text", async ({ page, server }) => {
      const [id, landing_url] = [encodeURIComponent(NAME), "https://acme.example.com/"];
      const creatives = [
        { id: NAME, title: HTML, landing_url },
        { id: "tag", html: HTML, landing_url },
      ];
      await server.api(`POST /catalog?name=catalog.json&note=${id}`, {
        slots: [{ id: NAME }],
        campaigns: [campaign({ id: NAME, advertiser: NAME, slots: [NAME], creatives })],
        rules: [{ id: NAME, block: { advertisers: HTML } }],
        dsps: [{ id: NAME, endpoint: server.ads, slots: [NAME], paused: true }],
      });
      await server.api(`PUT /blocks/advertiser/x${id}?note=${id}`);
      const { request_id, slots } = await server.ask({ attributes: { os: NAME }, slots: [{ id: NAME }] });
      await fetch(slots[0].ads[0].impression_url);
      await server.open(page);
      const screens = [
        "campaigns",
        `campaign?id=${id}`,
        "slots",
        `object?kind=slots&id=${id}`,
        "rules",
        "dsps",
        `dsp?id=${id}`,
        "reports?by=creative,slot",
        "changes",
        "version?id=2",
        "changes?tab=blocks",
        `why?tab=past&request=${request_id}`,
        `campaign?id=${id}&tab=settings`,
      ];
      for (const screen of screens) {
        await page.goto(`${server.url}#/${screen}`);
        await expect(page.getByRole("main"), screen).toContainText(NAME);
        await expect(page.getByText("Loading…")).toHaveCount(0);
        await expect(page.locator("#planted, [role=alert]"), screen).toHaveCount(0);
      }
      await expect(page.frameLocator("iframe").locator("#planted")).toHaveText("Tag");
      await field(page, "Picture").first().fill("javascript:alert(4)");
      await button(page, "Save").click();
      await expect(page.getByRole("alert")).toContainText("is not a web address");
      expect(await page.evaluate(() => localStorage.length)).toBe(1);
    });
  });
}

test("a slot's tag has its name as text", async ({ page, server, site }) => {
  await server.publish({ slots: [{ id: NAME }] });
  await server.open(page, `object?kind=slots&id=${encodeURIComponent(NAME)}`);
  site.html = await field(page, "Web tag").innerText();
  await page.goto(site.url);
  await expect(page.locator("div[data-adshard-state=empty]")).toHaveAttribute("data-adshard-slot", NAME);
});
