// platform-package.mjs PLATFORM ADDON FOLDER: lays out the package that holds
// one platform's addon, as napi-rs does. A platform is a name such as
// linux-x64-gnu.

import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const [platform, addon, folder] = process.argv.slice(2);
const [os, cpu, abi] = platform.split("-");
const { name, version, author, license, keywords, engines } = JSON.parse(
  readFileSync(new URL("package.json", import.meta.url), "utf8"),
);

const manifest = {
  name: `${name}-${platform}`,
  version,
  description: `The binary of the ${name} package for ${platform}`,
  author,
  license,
  keywords,
  engines,
  main: `${name}.${platform}.node`,
  os: [os],
  cpu: [cpu],
  libc: os === "linux" ? [abi === "gnu" ? "glibc" : abi] : undefined,
};

mkdirSync(folder);
writeFileSync(join(folder, "package.json"), JSON.stringify(manifest, null, 2));
writeFileSync(
  join(folder, "README.md"),
  `# ${manifest.name}\n\n${manifest.description}. Install it beside \`${name}\`.\n`,
);
copyFileSync(addon, join(folder, manifest.main));
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"])
  copyFileSync(
    new URL(`../../${licence}`, import.meta.url),
    join(folder, licence),
  );
