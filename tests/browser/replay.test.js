import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { binary, folder } from "../programs.js";
import { fitsEveryScreen, shows, testEachHand } from "./rig.js";

const START = Date.UTC(2026, 0, 1);
const DAY = 86_400;

const event = (second, ip, path = "/") =>
  JSON.stringify({
    time: new Date(START + second * 1000),
    ip,
    method: "GET",
    path,
  });
const times = (count, make) =>
  Array.from({ length: count }, (_, nth) => make(nth));

async function reportOn(t, lines, rules) {
  const cwd = await folder(t);
  await writeFile(`${cwd}/access.log`, lines.join("\n"));
  await writeFile(`${cwd}/rules.yaml`, rules);
  const args =
    "replay access.log --rules rules.yaml --compare --html report.html";
  execFileSync(binary, args.split(" "), { cwd, stdio: "pipe" });
  const html = await readFile(`${cwd}/report.html`);
  const server = createServer((_, response) => response.end(html));
  t.after(() => server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

testEachHand(
  "a narrow rule does not count what another rule denied as admitted",
  async (t, visit) => {
    const rules =
      "rules: [{name: narrow, match: {path: /a}, limit: 500/h}, {name: all, limit: 39/h}]";
    const lines = times(108, () => event(0, "203.0.113.7", "/a"));
    const { page, errors, press } = await visit(
      await reportOn(t, lines, rules),
    );
    const narrow = "section:has(h2:text('narrow'))";
    await shows(
      page,
      `${narrow} .facts`,
      /Admitted39.*Denied by another rule69/,
    );
    assert.deepEqual(await page.locator(`${narrow} title`).allTextContents(), [
      "00:00:00: 39 admitted",
      "00:00:00: 69 denied by another rule",
    ]);
    await press(`${narrow} summary`);
    await shows(page, `${narrow} details tr:visible`, /00:00:00\s*39\s*0\s*69/);
    assert.deepEqual(errors, []);
  },
);

testEachHand(
  "a long log with bad lines and many keys is shown whole, and explained",
  async (t, visit) => {
    const client = (nth) => `2001:db8:1234:${(0x1000 + nth).toString(16)}::1`;
    const lines = [
      ...times(30, () => event(0, "203.0.113.1")),
      ...times(12, () => "not a line"),
      ...times(500, (nth) => event(10 + nth, "203.0.113.2")),
      ...times(47, (nth) =>
        times(11, () => event((nth + 1) * 10 * DAY, client(nth))),
      ).flat(),
    ];
    const url = await reportOn(
      t,
      lines,
      "rules: [{name: api, limit: [10/s, 300/d]}]",
    );
    const { page, errors, press } = await visit(url);
    await shows(
      page,
      ".verdict",
      /30\/1s, by 203.0.113.1, and 500\/1d, by 203.0.113.2\./,
    );
    await shows(page, ".legend", / in 4 days/);
    await shows(
      page,
      ".tables",
      /and 39 more.*within p99\.9.*Worst span is.*Unlike the log counts/s,
    );
    const keysDenied = page.locator("td[data-head='Keys denied']");
    assert.deepEqual(await keysDenied.allTextContents(), [
      ...times(6, () => "48"),
      ...times(6, () => "1"),
    ]);

    assert.equal(await page.locator(".problem").count(), 1);
    assert.equal(await page.locator(".facts + .problem").count(), 1);
    await press(".problem summary");
    await shows(page, ".problem li:visible", "line 31 is skipped");

    const offsets = await page.$eval("div:has(> svg)", (chart) => {
      const { left, width } = chart
        .querySelector("svg")
        .getBoundingClientRect();
      const labels = [...chart.querySelectorAll(".axis span")];
      return labels.map((it, nth) =>
        Math.round(
          Math.abs(it.getBoundingClientRect().left - left - (width * nth) / 4),
        ),
      );
    });
    assert.deepEqual(offsets, [0, 0, 0, 0, 0]);
    await fitsEveryScreen(page, "replay");
    assert.deepEqual(errors, []);
  },
);
