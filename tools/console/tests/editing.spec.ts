import { textOf, treeOf } from "../src/edit/tree";
import { daypartsOf, weekOf, wholeWeek } from "../src/edit/week";
import { button, campaign, catalog, expect, field, link, save, test } from "./harness";

const SETTINGS = "campaign?id=sale&tab=settings";

function seeded(seed) {
  return (below) => Math.floor(((seed = (seed * 48271) % 2147483647) / 2147483647) * below);
}

test("dates on the days that clocks change, and URLs with &, are unchanged by saving and reopening twice", async ({
  page,
  server,
}) => {
  const url = "https://acme.example.com/?a=1&amp;b=%26&copy=<2>";
  await server.publish(catalog({ timezone: "Europe/Vienna" }));
  await server.open(page, SETTINGS);
  // The first is in the hour that Los Angeles skips, and the second in the one that Vienna has twice.
  const typed = {
    Start: "2100-03-14",
    "Time of start": "02:30",
    End: "2100-10-31",
    "Time of end": "02:30",
    "Landing page": url,
  };
  for (const [name, value] of Object.entries(typed)) await field(page, name).fill(value);
  for (const version of [3, 4, 5]) {
    await field(page, "Title").fill(`Title ${version}`);
    await save(page, version);
    await page.reload();
    for (const [name, value] of Object.entries(typed)) await expect(field(page, name)).toHaveValue(value);
    expect(await server.campaign()).toMatchObject({
      start: "2100-03-14 02:30",
      end: "2100-10-31 02:30",
      creatives: [{ landing_url: url }],
    });
  }
  await field(page, "Time of start").fill("");
  await field(page, "Start").fill("2100-03-28");
  await save(page, 6);
  await page.reload();
  await expect(field(page, "Start")).toHaveValue("2100-03-28");
  expect((await server.campaign()).start).toBe("2100-03-28");
});

test("saving changes only what was edited, however the rest was written", async ({ page, server }) => {
  const written = {
    slots: "top",
    start: "31.01.2020",
    end: "2100-01-31T18:00+01:00",
    targeting: "os ~ ios,android ^ app_version >= 9.10",
    dayparts: { days: "Fri-Mon", from: "22:15", to: 3 },
    position: 1,
    paused: "no",
    price: { cpc: "0.100", click_rate: "2%" },
    caps: { min_gap: "5m" },
  };
  await server.publish(catalog({ campaigns: [campaign(written)] }));
  const before = await server.campaign();
  await server.open(page, SETTINGS);
  await expect(field(page, "Value of app_version")).toHaveValue("9.10");
  await expect(button(page, "Pause")).toBeVisible();
  await field(page, "Category").fill("shoes");
  await save(page, 3);
  expect(await server.campaign()).toEqual({ ...before, category: "shoes" });

  await field(page, "Price").fill("a lot");
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText(/^Price: .*a lot/);
  await page.reload();
  await expect(field(page, "Price")).toHaveValue("a lot");
  await button(page, "Discard").click();
  await expect(field(page, "Price")).toHaveValue("0.100");
});

test("two people who edit one campaign lose nothing", async ({ page: ann, browser, server }) => {
  await server.publish(catalog());
  const bob = await browser.newPage();
  await server.open(ann, SETTINGS);
  await server.open(bob, SETTINGS, await server.issue("bob", "role=trafficker"));
  await field(ann, "Title").fill("Ann's title");
  await field(bob, "Description").fill("Bob's text");
  await button(bob, "Add creative").click();
  await save(ann, 3);
  await save(bob, 4);
  expect((await server.campaign()).creatives).toMatchObject([
    { title: "Ann's title", description: "Bob's text" },
    { id: "creative_2" },
  ]);

  await field(ann, "Price").fill("5");
  await field(ann, "Total budget").fill("100");
  await field(bob, "Price").fill("6");
  await field(bob, "Daily budget").fill("10");
  await save(bob, 5);
  await button(ann, "Save").click();
  await expect(ann.getByRole("dialog").getByRole("radio")).toHaveCount(2);
  expect((await server.campaign()).price).toEqual({ cpm: 6 });
  await ann.getByLabel("Yours: 5").check();
  await button(ann.getByRole("dialog"), "Save").click();
  await expect.poll(server.campaign).toMatchObject({
    price: { cpm: 5 },
    budget: { total: 100, daily: 10 },
    creatives: [{ description: "Bob's text" }, {}],
  });

  await field(bob, "Category").fill("shoes");
  await button(ann, "Delete sale").click();
  await save(ann, 7, "Delete");
  await button(bob, "Save").click();
  await bob.getByLabel("Yours:").check();
  await button(bob.getByRole("dialog"), "Save").click();
  await expect(bob.getByText("Version 8 is live.")).toBeVisible();
  expect((await server.campaign()).category).toBe("shoes");
  await bob.close();
});

test("the targeting builder and the text follow each other, and faults show as one types", async ({ page, server }) => {
  await server.publish(catalog({ attributes: { age: "integer" } }));
  await server.open(page, SETTINGS);
  const text = field(page, "As text");
  await text.fill('city = "São 🌆" and contry = at');
  await expect(page.locator(".fault")).toContainText("did you mean country");
  await expect(page.locator("mark")).toHaveText("contry");
  await expect(button(page, "Add condition")).toBeDisabled();

  await text.fill("age >= 18 and not (os = ios or not has country)");
  await expect(field(page, "Test of country")).toHaveValue("not has");
  await expect(page.locator("mark")).toHaveCount(0);
  await field(page, "Values of os").pressSequentially('my os,"a, b"\n');
  await button(page, "Add condition").last().click();
  await field(page, "Attribute").last().selectOption("country");
  await button(page, "Save").click();
  await expect(field(page, "Values of country")).toBeFocused();
  await field(page, "Values of country").fill("at");
  await save(page, 3);
  const wanted = 'age >= 18 and not (os in [ios, "my os", "a, b"] or not has country) and country = at';
  await expect(text).toHaveValue(wanted);
  expect((await server.campaign()).targeting).toBe(wanted);
});

test("any tree means the same once it is written and the server has read it", async ({ server }) => {
  const [draw, values] = [seeded(8), ["ios", "not", "in", "a b", 'q"\\', "“x”", "é,;", "9.10"]];
  const some = (most, make) => Array.from({ length: 1 + draw(most) }, make);
  const condition = () => ({
    attribute: ["os", "city"][draw(2)],
    operator: ["in", "not in", "has", "not has"][draw(4)],
    values: some(2, () => values[draw(8)]),
  });
  const group = (depth) => ({
    mode: ["all", "any", "not all", "not any"][draw(4)],
    items: some(3, () => (depth && draw(2) ? group(depth - 1) : condition())),
  });
  function holds(node, facts) {
    const [how, each] = [node.mode ?? node.operator, (item) => holds(item, facts)];
    const is = how.endsWith("all")
      ? node.items.every(each)
      : how.endsWith("any")
        ? node.items.some(each)
        : how.endsWith("has")
          ? !!facts[node.attribute]
          : node.values.includes(facts[node.attribute]);
    return is !== how.startsWith("not");
  }
  const all = [...values, ""].flatMap((os) => [...values, ""].map((city) => ({ os, city })));
  for (const tree of Array.from({ length: 150 }, () => group(3))) {
    const read = treeOf((await server.api("POST /targeting", { targeting: textOf(tree) })).tree);
    expect(
      all.map((facts) => holds(read, facts)),
      textOf(tree),
    ).toEqual(all.map((facts) => holds(tree, facts)));
  }
});

test("any week is the same once it is written as dayparts and read", () => {
  const draw = seeded(8);
  for (let round = 0; round < 200; round++) {
    const week = wholeWeek().fill(0).fill(1, 0, 1);
    for (let stroke = draw(9); stroke > 0; stroke--) week.fill(draw(2), draw(10080), draw(10081));
    if (week.includes(1)) expect(weekOf(daypartsOf(week)).join("")).toBe(week.join(""));
  }
});

test("the daypart grid paints hours, and keeps minutes that it cannot show", async ({ page, server }) => {
  await server.publish(catalog({ campaigns: [campaign({ dayparts: [{ days: "sun", from: "23:30", to: "01:00" }] })] }));
  await server.open(page, SETTINGS);
  await expect(field(page, "Sunday 23:00, in part")).toBeVisible();
  await field(page, "Tuesday 9:00").dragTo(field(page, "Thursday 11:00"));
  await page.keyboard.press("ArrowDown");
  await field(page, "Saturday 5:00").press("Space");
  await page.keyboard.press("Shift+ArrowRight");
  await save(page, 3);
  const hours = [
    ["mon", "00:00", "01:00"],
    ["tue-thu", "09:00", "12:00"],
    ["sat", "05:00", "07:00"],
    ["sun", "23:30", "24:00"],
  ];
  expect((await server.campaign()).dayparts.map(Object.values)).toEqual(hours);

  // No hours must not be taken for all hours.
  await button(page, "Clear").click();
  await button(page, "Save").click();
  await expect(page.getByRole("alert")).toContainText("is empty");
  await button(page, "All hours").click();
  await save(page, 4);
  expect(await server.campaign()).not.toHaveProperty("dayparts");
});

test("campaigns are found, paged, changed together, paused and copied", async ({ page, server }) => {
  const campaigns = Array.from({ length: 130 }, (_, at) =>
    campaign({ id: `c${100 + at}`, advertiser: at % 2 ? "Bolt" : "acme" }),
  );
  await server.publish(catalog({ campaigns }));
  await server.open(page, "campaigns");
  await link(page, "Next page").click();
  await expect(link(page, "c150")).toBeVisible();
  await field(page, "Search").fill("BOLT top");
  await expect(page.getByText("65 campaigns")).toBeVisible();
  await field(page, "Choose this page").check();
  await button(page, "Choose all 65").click();
  await server.api("PATCH /objects/campaigns/c229", { category: "kept" });
  await button(page, "Edit").click();
  await field(page, "Change").selectOption("Set end");
  await field(page, "End").fill("2100-01-31");
  await save(page, 4, "Apply");
  const { items } = await server.api("GET /objects/campaigns?limit=200");
  expect(items.map(({ object }) => object.end)).toEqual(campaigns.map((_, at) => (at % 2 ? "2100-01-31" : undefined)));
  expect(items.at(-1).object.category).toBe("kept");

  await field(page, "Choose c101").check();
  await field(page, "Choose c105").check();
  await button(page, "Pause").click();
  await save(page.getByRole("dialog"), 5, "Pause");
  await field(page, "State").selectOption("paused");
  await expect(page.getByRole("table").getByRole("link")).toHaveText(["c101", "c105"]);
  await link(page, "c105").click();
  await save(page, 6, "Resume");
  await link(page, "Copy").click();
  await field(page, "ID").fill("c100");
  await button(page, "Create").click();
  await expect(page.getByRole("alert")).toContainText("is taken");
  await field(page, "ID").fill("again");
  await save(page, 7, "Create");
  expect(await server.campaign("again")).toEqual({ ...(await server.campaign("c105")), id: "again", paused: true });
});

test("a campaign is booked with the keyboard alone", async ({ page, server }) => {
  await server.publish(catalog({ campaigns: [] }));
  await server.open(page);
  async function tabTo(target, keys = "\n") {
    await expect(target).toBeVisible();
    for (let presses = 0; !(await target.evaluate((it) => it.matches(":focus-visible"))); presses++) {
      expect(presses).toBeLessThan(80);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.type(keys);
  }
  await tabTo(link(page, "Campaigns"));
  await tabTo(link(page, "New campaign"));
  const typed = {
    ID: "keys",
    Advertiser: "acme",
    Slots: "top\n",
    Price: "3",
    "Landing page": "https://acme.example.com/",
  };
  for (const [name, keys] of Object.entries(typed)) await tabTo(field(page, name), keys);
  await tabTo(field(page, "Monday 0:00"), " ");
  await tabTo(button(page, "Create"));
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("keys");
  expect((await server.campaign("keys")).dayparts[0]).toEqual({ days: "mon", from: "01:00", to: "24:00" });
  await tabTo(button(page, "Delete keys"));
  await expect(button(page, "Cancel")).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(button(page, "Delete keys")).toBeFocused();
});

test("an upload holds the save back, and is dropped with its creative", async ({ page, server }) => {
  await server.publish(catalog());
  await server.open(page, SETTINGS);
  const held = new Promise((resolve) => page.route("**/assets", resolve));
  await button(page, "Add creative").click();
  const file = { name: "a.png", mimeType: "image/png", buffer: await page.screenshot() };
  await field(page, "Upload a file").last().setInputFiles(file);
  await held;
  await button(page, "Save").click();
  await expect(field(page, "Upload a file").last()).toBeFocused();
  const dropped = page.waitForEvent("requestfailed");
  await button(page, "Remove creative").last().click();
  await dropped;

  await field(page, "Show as JSON").check();
  await field(page, "JSON").fill("{ unfinished");
  await field(page, "Show as JSON").click();
  await expect(field(page, "JSON")).toHaveValue("{ unfinished");
  expect((await server.api("GET /status")).catalog_version).toBe(2);
});

test("a schedule stays with its draft, shows on its campaign, and is withdrawn by its author", async ({
  page,
  server,
}) => {
  await server.publish(catalog());
  await server.open(page, SETTINGS, await server.issue("tina", "role=trafficker"));
  await field(page, "Price").fill("7");
  await button(page, "Add cap").press("Enter");
  await expect(field(page, "Limit of cap 1")).toBeFocused();
  await button(page, "Remove cap 1").press("Enter");
  await page.keyboard.press("Tab");
  await expect(button(page, "Add cap")).toBeFocused();
  await page.getByText("Tag, video, trackers and more").click();
  await field(page, "Impression trackers").pressSequentially("https://t.example/?sz=300,250\n");
  await field(page, "Note or schedule").check();
  await field(page, "Go live").fill("2100-01-01");
  await page.reload();
  await field(page, "Price").press("Enter");
  await link(page, "Change 1").click();
  await expect(page.getByRole("row", { name: "trackers" })).toContainText('["https://t.example/?sz=300,250"]');
  expect((await server.campaign()).price.cpm).toBe("4.20");
  await button(page, "Withdraw").click();
  await button(page.getByRole("dialog"), "Withdraw").click();
  await expect(page.getByText("Change 1 is rejected")).toBeVisible();
});
