// An operator's actions in the console. No press may do more than it says, or act
// on another key than the one shown.

import assert from "node:assert/strict";
import { test } from "node:test";
import { lookUp, post, rulesFile } from "./operator.js";
import {
  isInView,
  open,
  serve,
  shows,
  startRedis,
  testEachHand,
} from "./rig.js";

const CAROL = { rule: "user", key: "carol" };
const action = (text) => `#key-actions >> text=${text}`;

async function onRedis(t) {
  const store = (await startRedis(t)).url;
  return serve(
    t,
    "--rules",
    await rulesFile(t),
    "--store",
    store,
    "--store-timeout",
    "30s",
  );
}

// The overrides that the server has, each with only the fields that say something.
async function overridesAt(url) {
  const { overrides } = await (await fetch(`${url}/v1/overrides`)).json();
  return overrides.map(
    ({ key, blocked, plan, limit, anchor, note, expires_at: end }) =>
      [key, blocked && "blocked", plan, limit, anchor, note, end && "temporary"]
        .filter(Boolean)
        .join(" "),
  );
}

testEachHand(
  "a raise starts from the present limits, shows the change, and keeps a move",
  async (t, visit) => {
    const url = await onRedis(t);
    const { page, errors, press } = await visit(`${url}/#watch`);
    await lookUp(page, "user", "carol");
    await press(action("Move to a plan"));
    assert.equal(await page.inputValue("dialog [name=ttl]"), "");
    await shows(page, "#action-preview", /until it is removed.*20\/d200\/d/);
    await press("#confirm");
    await shows(page, "#bars", "0 of 200 used");

    await press(action("Change limits"));
    const fields = await page.$$eval("dialog [name=limit]", (all) =>
      all.map((it) => it.value),
    );
    assert.deepEqual(fields, ["200/d", "90000/month", ""]);
    await page.fill("dialog [name=limit]", "300/d");
    await shows(
      page,
      "#action-preview",
      /200\/d300\/d90000\/month, UTCThe same/,
    );
    assert.deepEqual(await overridesAt(url), ["carol pro"]);
    await press("#confirm");
    await shows(page, "#bars", /0 of 300 used.*0 of 90,000 used/);
    assert.deepEqual(await overridesAt(url), [
      "carol 300/d temporary",
      "carol pro",
    ]);

    await press(action("Change limits"));
    await page.fill("dialog [name=limit]", "500/d,1000000/month");
    await page.fill("dialog [name=limit] >> nth=1", "90000/month");
    await shows(page, "#action-preview", /This replaces: Limit 300\/d/);
    await press("#confirm");
    await shows(page, "#bars", /0 of 500 used.*0 of 1,000,000 used/);
    await press("#undo");
    await shows(page, "#bars", /0 of 300 used.*0 of 90,000 used/);
    assert.deepEqual(await overridesAt(url), [
      "carol 300/d temporary",
      "carol pro",
    ]);
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "a double press makes one block, with its note",
  async (t, visit) => {
    const url = await onRedis(t);
    const { page, errors, pressTwice } = await visit(`${url}/#watch`);
    await lookUp(page, "user", "carol");
    await pressTwice(action("Block"));
    await shows(page, "#action-preview", "will be denied");
    assert.deepEqual(await overridesAt(url), []);
    await page.fill("dialog [name=note]", "scraping");
    await pressTwice("#confirm");
    await shows(page, "#standing", "Blocked. It can pass in 1 h");
    assert.deepEqual(await overridesAt(url), [
      "carol blocked scraping temporary",
    ]);

    await lookUp(page, "user", "dave");
    await pressTwice(action("Block"));
    assert.equal(await page.inputValue("dialog [name=note]"), "");
    await page.fill("dialog [name=note]", "twice");
    await page.keyboard.press("Enter");
    await page.waitForTimeout(150);
    await page.keyboard.press("Enter");
    await shows(page, "#standing", "Blocked");
    assert.equal(await page.isVisible("dialog"), false);
    assert.equal((await overridesAt(url))[0], "dave blocked twice temporary");
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "a double press removes one entry, which can be put back",
  async (t, visit) => {
    const url = await onRedis(t);
    await post(url, "overrides", {
      rule: "api",
      key: "a secret",
      plan: "pro",
      anchor: "2026-01-15",
      note: "paid",
    });
    await post(url, "overrides", {
      rule: "address",
      key: "203.0.113.0/24",
      blocked: true,
      ttl: "1h",
    });
    await post(url, "overrides", { ...CAROL, blocked: true });
    const all = await overridesAt(url);
    const { page, errors, press, pressTwice } = await visit(`${url}/#watch`);
    for (const entry of all) {
      await pressTwice(
        `#overrides li:has-text("${entry.split(" ")[0]}") >> [data-remove]`,
      );
      await shows(page, "#outcome", "Removed from");
      assert.deepEqual(
        (await overridesAt(url)).sort(),
        all.filter((it) => it !== entry).sort(),
      );
      await press("#undo");
      await shows(page, "#outcome", "Undid");
      assert.deepEqual((await overridesAt(url)).sort(), [...all].sort());
    }
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "no button acts on the key before the one that is typed",
  async (t, visit) => {
    const url = await onRedis(t);
    const { page, press } = await visit(`${url}/#watch`);
    await lookUp(page, "user", "carol");
    await shows(page, "#key-actions", "Block");
    await page.fill("#parts input", "mallory");
    assert.equal(await page.locator("#key-actions button").count(), 0);
    await press("#lookup button");
    await press(action("Block"));
    assert.equal(await page.innerText("#confirm"), "Block mallory");
    await press("#confirm");
    await shows(page, "#outcome", "Blocked mallory");
    assert.deepEqual(await overridesAt(url), ["mallory blocked temporary"]);
  },
);

testEachHand(
  "a reset asks first, and names all that it clears",
  async (t, visit) => {
    const url = await onRedis(t);
    await post(url, "check", { ...CAROL, cost: 7 });
    await post(url, "check", { ...CAROL, cost: 400, plan: "yearly" });
    await post(url, "overrides", { ...CAROL, limit: "50/d", ttl: "1h" });
    const { page, errors, press, pressTwice } = await visit(`${url}/#watch`);
    const cleared =
      /7 used under 50\/d.*7 used under 10000\/month.*400 used under 50000\/(year|12 ?mo)/;
    await lookUp(page, "user", "carol");
    await pressTwice(action("Reset usage"));
    await shows(page, "#action-preview", cleared);
    assert.equal((await post(url, "usage", CAROL)).used, 7);
    await press("#confirm");
    await shows(page, "#outcome", cleared);
    await shows(page, "#bars", "0 of 10,000 used");
    assert.deepEqual(errors, []);
  },
);

testEachHand("a mistake is told beside its field", async (t, visit) => {
  const url = await onRedis(t);
  const { page, press } = await visit(`${url}/#watch`);
  await lookUp(page, "user", "carol");
  await press(action("Change limits"));
  for (const [name, bad, good] of [
    ["limit", "lots", "30/d"],
    ["ttl", "a while", "2h"],
  ]) {
    await page.fill(`dialog [name=${name}]`, bad);
    await press("#confirm");
    await page.locator(`[name=${name}]:focus + .mistake`).waitFor();
    assert.ok(await isInView(page, ".mistake"));
    await page.fill(`dialog [name=${name}] >> nth=0`, good);
  }
  assert.deepEqual(await overridesAt(url), []);
});

test("what would be replaced is shown first, and an undo spares a later change", async (t) => {
  const url = await onRedis(t);
  await post(url, "overrides", {
    ...CAROL,
    plan: "yearly",
    anchor: "2026-01-15",
    ttl: "1h",
  });
  const { page } = await open(t, `${url}/#watch`);
  await lookUp(page, "user", "carol");
  await page.click(action("Move to a plan"));
  assert.equal(await page.inputValue("dialog [name=plan]"), "yearly");
  await page.selectOption("dialog [name=plan]", "pro");
  await page.fill("dialog [name=ttl]", "2h");
  await page.keyboard.press("Enter");
  await shows(page, "dialog", /This replaces: Plan yearly/);
  assert.deepEqual(await overridesAt(url), [
    "carol yearly 2026-01-15 temporary",
  ]);
  await page.click("#confirm");
  await shows(page, "#outcome", "Changed carol");
  assert.deepEqual(await overridesAt(url), ["carol pro 2026-01-15 temporary"]);

  await post(url, "overrides", {
    ...CAROL,
    plan: "pro",
    note: "by another",
    ttl: "3h",
  });
  await page.click("#undo");
  await shows(page, "#outcome", "Nothing was undone");
  assert.deepEqual(await overridesAt(url), ["carol pro by another temporary"]);
});

test("a quota shows its overage and past windows, and takes credits", async (t) => {
  const anchor = new Date(Date.now() + 3000).toISOString();
  const rules = `rules: [{name: api, match: none, limit: {rate: 2/d, anchor: "${anchor}", overage: 1}}]`;
  const url = await serve(t, "--rules", await rulesFile(t, rules));
  await post(url, "check", { rule: "api", key: "acme" }, 4);
  const { page, errors } = await open(t, `${url}/#watch`);
  await page.click("article td code");
  await shows(page, "#bars", /Past window.* to .*UTC\s*3\s*1\s*0/s);
  for (const outcome of [
    /credits of acme to 1,500/,
    /granted to acme before/,
  ]) {
    await page.click(action("Grant credits"));
    await page.fill("dialog [name=amount]", "1500");
    await page.fill("dialog [name=id]", "order-1");
    await shows(page, "#action-preview", /will go from [\d,]+ to [\d,]+/);
    await page.click("#confirm");
    await shows(page, "#outcome", outcome);
    await shows(page, "#bars", "Credits left: 1,500");
  }
  assert.deepEqual(errors, []);
});

test("a change of limits does no more than its fields say, and warns where it does less", async (t) => {
  const url = await onRedis(t);
  const { page } = await open(t, `${url}/#watch`);
  async function typeInPlaceOfFirst(rate, ttl) {
    await page.click(action("Change limits"));
    await page.fill("dialog [name=limit]", rate);
    if (ttl !== undefined) await page.fill("dialog [name=ttl]", ttl);
    await page.keyboard.press("Enter");
  }
  await lookUp(page, "user", "carol");
  await typeInPlaceOfFirst("1000/h");
  await shows(page, "dialog", /20\/d stays.*Nothing was done yet/s);
  await page.click("#cancel");
  await typeInPlaceOfFirst("unlimited");
  await shows(page, "#outcome", "Limit unlimited/d, for 24 h");

  await post(url, "overrides", {
    ...CAROL,
    limit: "50/d",
    ttl: "7d",
    note: "ticket 9",
  });
  await shows(page, "#bars", "0 of 50 used");
  await typeInPlaceOfFirst("80/d", "");
  await shows(
    page,
    "dialog",
    /takes priority over this one: Limit 50\/d.*Nothing was done yet/s,
  );
  const defaults = await page.$$eval(
    "dialog :is([name=ttl], [name=note])",
    (all) => all.map((it) => it.defaultValue),
  );
  assert.deepEqual(defaults, ["168h", "ticket 9"]);
  assert.deepEqual(await overridesAt(url), ["carol 50/d ticket 9 temporary"]);
});

test("an unblock says so if another block stays", async (t) => {
  const url = await onRedis(t);
  for (const ttl of [undefined, "7d"])
    await post(url, "overrides", { ...CAROL, blocked: true, ttl });
  const { page } = await open(t, `${url}/#watch`);
  await page.click("#overrides >> text=Unblock");
  await shows(
    page,
    "#outcome",
    "It still has another block. Blocked, until it is removed.",
  );
});
