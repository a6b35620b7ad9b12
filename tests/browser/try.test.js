import assert from "node:assert/strict";
import { test } from "node:test";
import {
  fitsEveryScreen,
  open,
  SCREENS,
  serve,
  shows,
  startRedis,
} from "./rig.js";

const MARKUP = "<img src=x onerror=\"alert('x')\">";

// A finger stays where it is, whatever the page does.
async function fingerOn(page, selector) {
  const { x, y, width } = await page.locator(selector).boundingBox();
  return () => page.touchscreen.tap(x + width / 2, y + 4);
}

function placesOfControls(page) {
  return page.$$eval("#try-view :is(button, input, select)", (all) =>
    all
      .filter((it) => it.offsetParent)
      .map((it) => [
        it.id || it.name,
        it.offsetLeft,
        it.offsetTop,
        it.offsetWidth,
      ]),
  );
}

function hasSent(page, count) {
  return page.waitForFunction((least) => {
    const [allowed, denied] = document
      .querySelector("#totals")
      .textContent.match(/\d+/g);
    return Number(allowed) + Number(denied) >= least;
  }, count);
}

function isInView(page, selector) {
  return page.$eval(selector, (it) => {
    const { top, bottom } = it.getBoundingClientRect();
    return top >= 0 && bottom <= innerHeight;
  });
}

for (const [device, screen] of Object.entries(SCREENS)) {
  test(`${device}: taps at one place reach a denial, and no control moves`, async (t) => {
    const { page, errors } = await open(
      t,
      `${await serve(t)}/#try?interval=3600`,
      screen,
    );
    await shows(page, ".figure", "10 of 10 left");
    const places = await placesOfControls(page);
    const [send, stream, reset] = await Promise.all(
      ["#send", "#stream", "#reset"].map((it) => fingerOn(page, it)),
    );
    for (let taps = 1; taps <= 13; taps++) {
      await send();
      await hasSent(page, taps);
      assert.deepEqual(await placesOfControls(page), places);
    }
    await shows(page, "#totals", "10 allowed, 3 denied");
    await shows(page, "#response", /429 Too Many Requests[^]*retry-after: \d+/);
    await stream();
    await hasSent(page, 15);
    assert.deepEqual(await placesOfControls(page), places);
    await stream();
    await shows(page, "#stream", "Stream 3 a second");
    await fitsEveryScreen(page, "try");
    await reset();
    await shows(page, ".figure", "10 of 10 left");
    assert.deepEqual(errors, []);
  });

  test(`${device}: a bad setting is told beside its field, and nothing is sent`, async (t) => {
    const { page, errors } = await open(
      t,
      `${await serve(t)}/#try?interval=3600`,
      screen,
    );
    await page.tap("#send");
    await shows(page, ".figure", "9 of 10 left");
    await page.tap("[name=capacity]");
    await page.fill("[name=capacity]", "0");
    await shows(page, "[name=capacity] + .mistake", "1");
    await shows(page, "#wait", "Correct “Capacity” first");
    assert.deepEqual(
      [await isInView(page, ".mistake"), await isInView(page, "#picture")],
      [true, true],
    );
    await page.tap("#reset");
    await shows(page, "#verdict", "Nothing was sent");
    await page.fill("[name=capacity]", "10");
    await shows(page, ".figure", "9 of 10 left");
    assert.equal(await page.locator(".mistake").count(), 0);
    assert.deepEqual(errors, []);
  });

  test(`${device}: one steady message while Redis is down, which goes when it is back`, async (t) => {
    const redis = await startRedis(t);
    const { page } = await open(
      t,
      await serve(t, "--store", redis.url, "--store-timeout", "10s"),
      screen,
    );
    await shows(page, ".figure", "10 of 10 left");
    const places = await placesOfControls(page);
    await page.tap("#stream");
    redis.process.kill("SIGKILL");
    await shows(page, "#verdict", "failure policy");
    await page.$eval("#problem", (banner) => {
      globalThis.seen = new Set([banner.innerText]);
      const note = () =>
        globalThis.seen.add(banner.hidden ? "nothing" : banner.innerText);
      new MutationObserver(note).observe(banner, {
        attributes: true,
        childList: true,
      });
    });
    await hasSent(page, (await page.locator("#history i").count()) + 4);
    assert.match(
      (await page.evaluate(() => [...globalThis.seen])).join("|"),
      /^The server's store does not[^|]*$/,
    );
    assert.deepEqual(await placesOfControls(page), places);
    await page.tap("#stream");
    await page.tap("#reset");
    await shows(page, "#verdict", "not confirmed");
    await startRedis(t, redis.socket);
    await page.locator("#problem").waitFor({ state: "hidden" });
  });

  test(`${device}: a quota, a concurrent limit and a lock-out`, async (t) => {
    const { page, errors } = await open(t, await serve(t), screen);
    await page.selectOption("[name=kind]", "quota");
    await page.selectOption("[name=timezone]", "Asia/Tokyo");
    await page.tap("#burst");
    await shows(page, "#totals", "10 allowed, 5 denied");
    await shows(page, "#wait", /^Renews in /);
    await fitsEveryScreen(page, "quota");

    await page.selectOption("[name=kind]", "concurrent");
    await page.fill("[name=job]", "50");
    await page.tap("#burst");
    await shows(page, "#totals", "3 allowed, 12 denied");
    await shows(page, "#verdict", "Every slot is taken");
    await page.fill("[name=slots]", "4");
    await page.clock.install();
    await page.tap("#send");
    await shows(page, "#wait", "4 in flight");
    await page.clock.fastForward(50_000);
    await shows(page, "#wait", /[0-3] in flight/);

    await page.selectOption("[name=kind]", "lockout");
    await page.fill("[name=within]", "600");
    await page.fill("[name=first]", "7200");
    await page.tap("#burst");
    await shows(page, "#totals", "3 allowed, 12 denied");
    await shows(page, "#wait", "Locked out for 2 h");
    await fitsEveryScreen(page, "lockout");
    assert.deepEqual(errors, []);
  });
}

test("a window's default is below the stream's pace", async (t) => {
  const { page } = await open(t, await serve(t));
  await page.selectOption("[name=algorithm]", "sliding-log");
  await shows(page, "#code", '"rate":"10/10s"');
  await page.click("#stream");
  await shows(page, "#verdict", "Denied");
});

test("a change of settings clears the results, drops late ones, and explains usage that stays", async (t) => {
  const { page, errors } = await open(
    t,
    `${await serve(t)}/#try?algorithm=sliding-log&window=3600&cost=2`,
  );
  await page.fill("#settings [name=key]", MARKUP);
  await page.click("#burst");
  await shows(page, "#totals", "5 allowed, 10 denied");
  assert.equal(await page.innerText("#verdict code"), MARKUP);
  assert.equal(await page.locator("main img").count(), 0);

  let held;
  const isHeld = new Promise((resolve) => (held = resolve));
  await page.route("**/try", (route) =>
    route.request().postData().includes("check")
      ? held(route)
      : route.continue(),
  );
  await page.click("#send");
  const late = await isHeld;
  await page.fill("[name=capacity]", "6");
  await shows(page, "#verdict", "Earlier requests still count");
  await late.continue();
  await (await late.request().response()).finished();
  await page.waitForResponse("**/try");
  assert.deepEqual(
    await page.locator("#totals, #history, #response").allTextContents(),
    ["", "0 allowed, 0 denied", "None yet."],
  );
  await page.click("#reset");
  await shows(page, "#verdict", "forgotten");
  await shows(page, ".figure", "6 of 6 left");
  assert.deepEqual(errors, []);
});

test("the address holds the settings, and one that is wrong is reported", async (t) => {
  const url = await serve(t);
  const { page, errors } = await open(t, url);
  await page.selectOption("[name=kind]", "quota");
  await page.fill("[name=quota]", "7");
  await page.fill("#settings [name=key]", "a&b=c#?é");
  await page.selectOption("[name=language]", "python");
  await page.click("nav >> text=Compare");
  await page.click("nav >> text=Try it");
  assert.equal(
    page.url(),
    `${url}/#try?kind=quota&quota=7&key=a%26b%3Dc%23%3F%C3%A9&language=python`,
  );

  const other = (await open(t, page.url())).page;
  await shows(other, ".figure", "7 of 7 left");
  await shows(other, "#code", 'store.check(limit, "a&b=c#?é", 1)');
  for (const [query, label] of [
    ["algorithm=best", "Algorithm"],
    ["capacity=ten", "Capacity"],
    ["kind=quota&timezone=Mars", "Time zone"],
    ["key=a%00b", "Key"],
  ]) {
    await page.goto(`${url}/#try?${query}`);
    await shows(page, "#wait", `Correct “${label}” first`);
  }
  await page.goto(`${url}/#try?language=cobol`);
  await shows(page, "#code", "Correct “This limit as code” first");
  assert.deepEqual(errors, []);
});
