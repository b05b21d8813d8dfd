import { button, campaign, catalog, expect, field, link, run, save, test } from "./harness";

const dialog = (page) => page.getByRole("dialog");
const row = (page, name) => page.getByRole("row", { name });
const winners = async (server) => (await server.ask()).slots[0].ads.map((ad) => ad.campaign);

test("a token is issued, signs in with its role, proposes, is approved and is revoked", async ({
  page: admin,
  browser,
  server,
}) => {
  await server.publish(catalog({ campaigns: [campaign(), campaign({ id: "theirs", advertiser: "rival" })] }));
  await server.open(admin, "changes?tab=approvals");
  await button(admin, "Change the policy").click();
  for (const risk of ["low", "high"]) await field(admin, `Of ${risk} risk`).fill("1");
  await button(admin, "Save").click();
  await link(admin, "Access").click();
  await button(admin, "New token").click();
  await field(admin, "Name").fill("ann@acme");
  await field(admin, "Limited to").selectOption("advertiser");
  await field(admin, "Advertiser ID").fill("acme");
  await button(admin, "Issue").click();
  const token = await field(admin, "Token").innerText();
  await button(admin, "Close").click();

  const ann = await browser.newPage();
  await ann.goto(server.url);
  await field(ann, "Token").fill("wrong");
  await button(ann, "Sign in").click();
  await expect(ann.getByRole("alert")).toContainText("wrong, revoked or expired");
  await field(ann, "Token").fill(` ${token} `);
  await button(ann, "Sign in").click();
  await expect(field(ann, "Screens").getByRole("link")).toHaveText(["Campaigns", "Reports", "Access"]);
  await expect(ann.getByRole("table").getByRole("link")).toHaveText(["sale"]);
  await link(ann, "sale").click();
  await link(ann, "Settings").click();
  await field(ann, "Price").fill("9");
  await button(ann, "Save").click();
  await expect(ann.getByText("Change 1 waits for approval")).toBeVisible();
  await expect(ann.getByRole("alert")).toHaveCount(0);

  await link(admin, "Overview").click();
  await link(admin, "1 change waiting for approval").click();
  await link(admin, "Change 1").click();
  await expect(row(admin, "price › cpm").getByRole("cell")).toHaveText(["price › cpm", "4.20", "9"]);
  await button(admin, "Approve").click();
  await expect(link(admin, "Version 3")).toBeVisible();
  expect(await winners(server)).toEqual(["sale"]);

  await link(admin, "Access").click();
  await button(admin, "Revoke ann@acme").click();
  await button(admin, "Revoke").click();
  await link(admin, "Audit log").click();
  await expect(row(admin, "POST /api/v1/edits")).toContainText("ann@acme");
  await link(ann, "Reports").click();
  await expect(button(ann, "Sign in")).toBeVisible();
  await ann.close();
});

test("a campaign is blocked, the funnel and the explainer say so, and the block is lifted", async ({
  page,
  server,
}) => {
  await server.publish(
    catalog({ campaigns: [campaign({ targeting: "os = ios" }), campaign({ id: "house", tier: "house" })] }),
  );
  const ask = (os) => server.ask({ device: { id: os }, attributes: { os }, slots: [{ id: "top" }] });
  const [{ request_id }] = await Promise.all(["android", "android", "android", "ios"].map(ask));
  await server.api(`GET /requests/${request_id}`);
  await server.open(page, "why");
  await field(page, "Campaign").fill("sale");
  await expect(page.getByRole("listitem").filter({ hasText: "Match its targeting" })).toContainText(
    "25%−75% Targeting does not match",
  );
  await link(page, "For a past request").click();
  await field(page, "Request ID").fill(request_id);
  await expect(page.getByText("house/hero")).toBeVisible();
  await expect(row(page, "sale")).toContainText("os = ios is false (os is android)");

  await button(page, "Emergency block").click();
  await field(page, "Name").fill("house");
  await button(page, "Block now").click();
  await expect(page.getByText("is blocked on every shard")).toBeVisible();
  expect(await winners(server)).toEqual([]);
  await link(page, "For one request").click();
  await field(page, "Only this campaign").fill("");
  await expect(page).not.toHaveURL(/campaign=/);
  await button(page, "Add attribute").click();
  await field(page, "Name of attribute 1").fill("os");
  await field(page, "Value of attribute 1").fill("ios\n");
  await button(page, "Explain").click();
  await expect(row(page, "sale")).toContainText("Serves");
  await expect(row(page, "house")).toContainText("Emergency block");

  await link(page, "Changes").click();
  await link(page, "Emergency blocks").click();
  await button(page, "Lift the block of house").click();
  await button(page, "Lift").click();
  await expect(page.getByText("Nothing is blocked.")).toBeVisible();
  expect(await winners(server)).toEqual(["house"]);
});

test("a trafficker uploads lists, sees their overlap, and combines them", async ({ page, server }) => {
  await server.publish(catalog());
  await server.open(page, "audiences", await server.issue("tina", "role=trafficker"));
  const ids = (from, to) => Array.from({ length: to - from }, (_, at) => `device-${from + at};x\r\n`).join("");
  for (const [name, text, outcome] of [
    ["Buyers 2027.csv", `device_id;note\r\n${ids(0, 30)}null;x`, "has 30 IDs. 1 row could not be used"],
    ["vips.csv", `device_id;note\r\n${ids(20, 50)}`, "vips has 30 IDs"],
  ]) {
    await button(page, "Upload a list").click();
    await field(page, "File").setInputFiles({ name, mimeType: "text/csv", buffer: Buffer.from(text) });
    await button(page, "Upload").click();
    await expect(page.getByText(outcome)).toBeVisible();
  }
  for (const id of ["buyers_2027", "vips"]) await field(page, `Compare ${id}`).check();
  await expect(page.getByRole("listitem").filter({ hasText: "On all" })).toHaveText("On all of them (20%)10");
  await button(page, "Combine").click();
  await field(page, "Audience ID").fill("VIPs");
  await button(page, "Make it").click();
  await expect(page.getByRole("alert")).toContainText("already");
  await field(page, "Audience ID").fill("both");
  await save(page, 5, "Make it");
  await server.api("PATCH /objects/campaigns/sale", { targeting: "audience in [both]" });
  const ads = async (id) => (await server.ask({ device: { id }, slots: [{ id: "top" }] })).slots[0].ads.length;
  expect([await ads("device-25"), await ads("device-5")]).toEqual([1, 0]);
});

test("a traffic rule is made, takes effect, and is undone", async ({ page, server }) => {
  await server.publish(catalog());
  await server.open(page, "rules");
  await link(page, "New traffic rule").click();
  await field(page, "ID").fill("quiet");
  await field(page, "Advertisers").fill("acme");
  await save(page, 3, "Create");
  expect(await winners(server)).toEqual([]);
  await link(page, "History").click();
  await expect(page.getByRole("table").getByRole("link")).toHaveText(["Version 3"]);
  await link(page, "Version 3").click();
  await button(page, "Undo this version").click();
  await save(page, 4, "Undo");
  expect(await winners(server)).toEqual(["sale"]);
});

test("a paused DSP is called, its responses are validated, and its mapping is debugged", async ({ page, server }) => {
  const mock = await run(["mock-dsp", "--listen", "127.0.0.1:0", "--price", "9"], /http:\/\/[\d.:]+(?=[\s/])/);
  try {
    await server.publish(
      catalog({
        slots: [{ id: "top", floor_cpm: 2, sizes: ["300x250"] }],
        filters: [{ id: "family", words: ["free money"] }],
      }),
    );
    await server.open(page, "dsps");
    await link(page, "New DSP").click();
    for (const [name, value] of Object.entries({
      ID: "alpha",
      Endpoint: mock.found,
      Slot: "top",
      "Timeout in ms": "3000",
    }))
      await field(page, name).fill(value);
    await field(page, "Paused").check();
    await save(page, 3, "Create");
    await link(page, "Requests and responses").click();
    await button(page, "Send it to alpha").click();
    await expect(field(page, "Bid request")).toContainText('"test": 1');
    await expect(page.getByText("it would not be asked: Paused")).toBeVisible();
    await expect(row(page, "alpha")).toContainText("Valid");
  } finally {
    await mock.stop();
  }
  const bid = [
    { price: 1, crid: "cheap", adm: "<p>Hello" },
    { price: 5, crid: "rude", adm: "<p>Free money" },
  ];
  await field(page, "Bid response").fill(JSON.stringify({ id: "another", seatbid: [{ bid }] }));
  await button(page, "Validate").click();
  await expect(row(page, "cheap")).toContainText("Below the floor");
  await expect(row(page, "rude")).toContainText("by filter family");

  await link(page, "Mapping").click();
  const rules = page.getByRole("textbox", { name: "Request rules" });
  await rules.fill('[{"to": "cents", "form": "a"}]');
  await expect(page.getByRole("alert").filter({ hasText: "form" })).toContainText("did you mean from");
  await rules.fill(
    '[{"to": "imp[].cents", "from": "imp[].bidfloor", "multiply": 100, "as": "integer"}, {"remove": "nothing"}]',
  );
  await expect(row(page, "multiply")).toContainText("/imp/0/cents = 200");
  await expect(row(page, "remove")).toContainText("Does nothing");
  await save(page, 4);
  await link(page, "Requests and responses").click();
  await button(page, "Build the request").click();
  await expect(field(page, "Bid request")).toContainText('"cents": 200');
});

test("a shard is drained and resumed, and a user is inspected", async ({ page, server }) => {
  await server.open(page, "shards");
  await button(page, "Drain shard 1").click();
  await button(dialog(page), "Drain").click();
  await expect(row(page, "4,096")).toContainText("Serving");
  await button(page, "Resume shard 1").click();
  await expect(row(page, "Serving")).toHaveCount(2);
  await field(page, "Device ID").fill("u1");
  await button(page, "Inspect").click();
  await expect(field(page, "u1")).toContainText('"partition"');
});

test("a canary is compared with the other shards, and promoted", async ({ page, server }) => {
  await server.publish(catalog());
  await server.api("PATCH /objects/campaigns/sale?canary=1", { price: { cpm: 9 } });
  await Promise.all(
    Array.from({ length: 40 }, (_, at) => server.ask({ device: { id: `u${at}` }, slots: [{ id: "top" }] })),
  );
  await server.open(page, "change?id=1");
  await expect(row(page, /^Canary/)).toContainText("100%9.00");
  await expect(row(page, "Others")).toContainText("100%4.20");
  await button(page, "Promote").click();
  await button(dialog(page), "Promote").click();
  await expect(page.getByText("Change 1 is live")).toBeVisible();
});
