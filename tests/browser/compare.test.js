import assert from "node:assert/strict";
import { test } from "node:test";
import {
  fitsEveryScreen,
  open,
  SCREENS,
  serve,
  shows,
  startServer,
  testEachHand,
} from "./rig.js";

const CONCLUSIONS = {
  edge: /sliding log and sliding slices admitted up to 20 in one period.*favours sliding log or sliding slices/i,
  steady:
    /Leaky bucket made the caller wait up to 0\.25 s\..*favours leaky bucket\./,
  bursts: /Leaky bucket denied \w+\..*For the fewest denials/,
  "retry-storm": /waves of up to 20 retries.*in the smallest waves/,
};

for (const [device, screen] of Object.entries(SCREENS)) {
  test(`${device}: each scenario tells the algorithms apart, and draws a conclusion`, async (t) => {
    const { page, errors } = await open(t, await serve(t), screen);
    await page.tap("nav >> text=Compare");
    await shows(page, ".lane .bad", "39 (19 over the limit)");
    const [first, last] = await page.$$eval(
      ".lane:has(svg) >> nth=0 >> rect:not(.span)",
      (bars) => {
        const places = bars
          .map((it) => it.x.baseVal.value / 60)
          .filter((x) => x > 0.1);
        return [Math.min(...places), Math.max(...places)];
      },
    );
    assert.ok(
      last - first > 0.5,
      "the opening traffic fills most of the chart",
    );
    await fitsEveryScreen(page, "compare");
    for (const [scenario, conclusion] of Object.entries(CONCLUSIONS)) {
      await page.selectOption("[name=scenario]", scenario);
      await shows(page, "#conclusion", conclusion);
      // The slices may agree with the log, and one bucket with the other.
      const figures = new Set(await page.locator(".figures").allTextContents());
      assert.ok(figures.size >= 4, scenario);
      for (const figure of await page.locator(".figures b").all()) {
        const isOver = parseInt(await figure.innerText()) > 20;
        assert.equal(await figure.getAttribute("class"), isOver ? "bad" : null);
      }
    }
    await page.selectOption("[name=scenario]", "bursts");
    await page.fill("[name=burst]", "1");
    await shows(page, ".lane", /Token bucket.*[^\d]3 admitted/);
    await page.reload();
    await shows(page, ".lane", /Token bucket.*[^\d]3 admitted/);
    await page.fill("[name=burst]", "0");
    await shows(page, "[name=burst] + .mistake", "1");
    assert.equal(await page.locator(".lane").count(), 0);
    assert.deepEqual(errors, []);
  });

  test(`${device}: no stale rows while the server is down, and it recovers alone`, async (t) => {
    const server = await startServer(t);
    const { page } = await open(t, `${server.url}/#compare`, screen);
    await shows(page, "#conclusion", CONCLUSIONS.edge);
    await page.context().setOffline(true);
    await page.selectOption("[name=scenario]", "steady");
    await shows(page, "#problem", "does not answer");
    assert.equal(await page.locator(".lane").count(), 0);
    await page.context().setOffline(false);
    await shows(page, "#conclusion", CONCLUSIONS.steady);
    assert.ok(await page.isHidden("#problem"));

    server.process.kill("SIGSTOP");
    await page.selectOption("[name=scenario]", "bursts");
    await shows(page, "#slow:visible", "Waiting");
    assert.equal(await page.locator(".lane").count(), 0);
    server.process.kill("SIGCONT");
    await shows(page, "#conclusion", CONCLUSIONS.bursts);
  });
}

test("a late reply does not replace a newer one", async (t) => {
  const { page } = await open(t, `${await serve(t)}/#compare`);
  await shows(page, "#conclusion", CONCLUSIONS.edge);
  let held;
  const isHeld = new Promise((resolve) => (held = resolve));
  await page.route("**/compare", held, { times: 1 });
  await page.selectOption("[name=scenario]", "steady");
  const late = await isHeld;
  await page.selectOption("[name=scenario]", "bursts");
  await shows(page, "#conclusion", CONCLUSIONS.bursts);
  await late.continue();
  await (await late.request().response()).finished();
  await page.evaluate(() => fetch("healthz"));
  assert.match(await page.textContent("#conclusion"), CONCLUSIONS.bursts);
});

testEachHand(
  "a bucket that loses is not recommended, and equal rows say why",
  async (t, visit) => {
    const { page, press } = await visit(
      `${await serve(t)}/#compare?scenario=bursts&count=100`,
    );
    await shows(
      page,
      "#conclusion",
      /A load needs 150. A bucket can save up 30/,
    );
    assert.doesNotMatch(
      await page.innerText("#conclusion p:last-child"),
      /bucket/i,
    );
    await page.fill("[name=burst]", "1000");
    await shows(
      page,
      ".lane:has(h2:text('Leaky')) .equal",
      "both had room for everything",
    );
    await press("nav >> text=Watch");
    await press("nav >> text=Compare");
    await shows(page, "#story", "150 requests");
  },
);
