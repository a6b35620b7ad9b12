// Finding the addon that was built for this platform.

/* eslint-disable @typescript-eslint/no-require-imports -- An addon cannot be imported. */

const { version } = require("../package.json");
const platform = `${process.platform}-${process.arch}`;

/**
 * A build from source comes first, and then the packages by platform. One that
 * was built for another C library fails to load, which leads to the next.
 */
const PLACES = [
  `./ratewell.${platform}.node`,
  `ratewell-${platform}-gnu`,
  `ratewell-${platform}-musl`,
  `ratewell-${platform}`,
];

export function loadBinary<Addon extends { VERSION: string }>(): Addon {
  const problems: string[] = [];
  for (const place of PLACES) {
    try {
      const addon: Addon = require(place);
      if (addon.VERSION === version) return addon;
      problems.push(`${place} is version ${addon.VERSION}.`);
    } catch (error) {
      const { code, message } = error as Error & { code?: string };
      if (code !== "MODULE_NOT_FOUND")
        problems.push(`${place} did not load: ${message}`);
    }
  }
  throw new Error(
    [
      `Ratewell ${version} has no binary for ${platform} here.`,
      ...problems,
      `If your release has one, install it: npm install ./path/to/ratewell-${platform}*.tgz`,
      "If package.json lists it already, run npm install on this machine, without --omit=optional.",
      "If there is none, install Rust and a C compiler, and build from source: npm install /path/to/ratewell/clients/node",
    ].join("\n"),
  );
}
