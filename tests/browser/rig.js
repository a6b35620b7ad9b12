// A real server and a headless Chromium. SCREENSHOTS names a folder to save each view in.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { chromium } from "playwright-core";

export const binary = process.env.RATEWELL_BINARY ?? "target/debug/ratewell";

export async function serve(t, ...flags) {
  const server = spawn(binary, ["serve", "--listen", "127.0.0.1:0", ...flags], {
    env: {},
    stdio: ["ignore", "ignore", "pipe"],
  });
  t.after(() => server.kill());
  let output = "";
  return new Promise((resolve, reject) => {
    server.on("error", reject).on("exit", () => reject(new Error(output)));
    server.stderr.on("data", (data) => {
      output += data;
      const url = /listening on (\S+),/.exec(output);
      if (url) resolve(url[1]);
    });
  });
}

// `errors` collects console errors, and requests to anywhere but the page's own origin.
export async function open(t, url) {
  const args = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--no-proxy-server"];
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium", args });
  t.after(() => browser.close());
  const [page, errors] = [await browser.newPage(), []];
  page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("request", (request) => new URL(request.url()).origin !== new URL(url).origin && errors.push(request.url()));
  await page.goto(url);
  return { page, errors };
}

export function shows(page, selector, hasText) {
  return page.locator(selector, { hasText }).first().waitFor();
}

export async function fitsEveryScreen(page, name) {
  for (const [device, width, height] of [
    ["phone", 375, 740],
    ["desktop", 1200, 720],
  ]) {
    for (const colorScheme of ["dark", "light"]) {
      await page.setViewportSize({ width, height });
      await page.emulateMedia({ colorScheme });
      assert.ok(
        await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth),
        `${name} overflows a ${device}`,
      );
      const folder = process.env.SCREENSHOTS;
      if (folder)
        await page.screenshot({
          path: `${folder}/${name}-${device}-${colorScheme}.png`,
          fullPage: true,
          animations: "disabled",
        });
    }
  }
}
