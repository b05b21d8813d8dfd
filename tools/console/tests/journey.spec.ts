import { text } from "node:stream/consumers";
import { button, expect, field, link, save, test } from "./harness";

test("an empty server gets a campaign that is shown, clicked, reported and rolled back", async ({
  page,
  context,
  server,
  site,
}) => {
  const outside = [];
  page.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || outside.push(request.url()));
  await page.goto(server.link);
  await link(page, "Set your time zone and currency").click();
  expect(page.url()).not.toContain("token");
  await field(page, "Currency").fill("EUR");
  await save(page, 2);

  await link(page, "Slots").click();
  await link(page, "New slot").click();
  await field(page, "ID").fill("front_page");
  await save(page, 3, "Create");
  site.html = `<h1>News</h1>${await field(page, "Web tag").innerText()}`;

  await link(page, "Campaigns").click();
  await link(page, "New campaign").click();
  await field(page, "ID").fill("launch");
  await field(page, "Advertiser").fill("acme");
  await field(page, "Slots").fill("front_page");
  await field(page, "Price").fill("4.20");
  await field(page, "Title").fill("The launch");
  await field(page, "Landing page").fill(`${site.url}/landing?a=1&b=2`);
  await field(page, "Daily impression goal").fill("1000");
  const buffer = await page.screenshot({ clip: { x: 0, y: 0, width: 300, height: 250 } });
  await field(page, "Upload a file").setInputFiles({ name: "banner.png", mimeType: "image/png", buffer });
  await expect(field(page, "Size")).toHaveValue("300x250");
  await expect(page.getByAltText("Picture of creative_1")).toHaveJSProperty("naturalWidth", 300);
  await save(page, 4, "Create");
  await expect(page.getByRole("heading", { name: "daily goal of 1,000 impressions" })).toBeVisible();

  const visitor = await context.newPage();
  await visitor.goto(site.url);
  const ad = visitor.frameLocator("iframe");
  await expect(ad.locator("img")).toHaveJSProperty("naturalWidth", 300);
  await expect.poll(async () => (await server.api("GET /report"))[0]?.impressions).toBe(1);
  const opened = context.waitForEvent("page");
  await ad.getByText("The launch").click();
  await (await opened).waitForURL(`${site.url}/landing?a=1&b=2`);

  await page.bringToFront();
  await link(page, "Reports").click();
  const cells = page.getByRole("row", { name: "launch" }).getByRole("cell");
  await expect(cells).toHaveText(["launch", "1", "1", "1", "100%", "0.0042", "4.20", "0"]);
  await field(page, "Rows").selectOption("slot");
  await field(page, "Add a filter").selectOption("advertiser");
  await field(page, "Only advertiser").fill("acme");
  await expect(page).toHaveURL(/by=slot.*advertiser=acme/);
  await page.reload();
  await expect(field(page, "Only advertiser")).toHaveValue("acme");
  const exported = page.waitForEvent("download");
  await button(page, "Export CSV").click();
  expect(await text(await (await exported).createReadStream())).toMatch(
    /^slot,served,.*\nfront_page,1,1,1,1.0,0.0042,/,
  );

  await link(page, "Changes").click();
  await link(page, "Version 4").click();
  await expect(page.getByRole("row", { name: "price › cpm" })).toContainText("4.20");
  await link(page, "← Changes").click();
  await link(page, "Version 3").click();
  await button(page, "Roll back to this version").click();
  await save(page, 5, "Roll back");
  await visitor.reload();
  await expect(visitor.locator("[data-adshard-slot]")).toHaveAttribute("data-adshard-state", "empty");
  expect(outside).toEqual([]);
});
