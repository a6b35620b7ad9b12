// The applications that a reader has before a page begins.

import { cp, mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { dirname, relative, resolve } from "node:path";

// Saves a file in the reader's project, with this checkout's path and the
// terminal's ports in it.
export async function save(terminal, file, text) {
  const path = `${terminal.cwd}/${file}`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(
    path,
    terminal.withFreePorts(text).replaceAll("/path/to/ratewell", resolve(".")),
  );
}

export async function prepareApp(t, terminal, app) {
  if (app === "checkout") return prepareCheckout(t, terminal);
  // With our lock file, it reuses what is built already.
  if (app === "cargo") return cp("Cargo.lock", `${terminal.cwd}/Cargo.lock`);
  const folder = `tests/manual/apps/${app}`;
  const options = { recursive: true, withFileTypes: true };
  for (const entry of await readdir(folder, options)) {
    const path = `${entry.parentPath}/${entry.name}`;
    if (entry.isFile())
      await save(
        terminal,
        relative(folder, path),
        await readFile(path, "utf8"),
      );
  }
}

// The shipped examples and Caddyfile, and an application for Caddy to protect.
async function prepareCheckout(t, terminal) {
  await cp("examples", `${terminal.cwd}/examples`, { recursive: true });
  const config = (await readFile("deploy/Caddyfile", "utf8"))
    .replace("servers {", "admin off\ndefault_bind 127.0.0.1\n$&")
    // On a busy machine the shipped time-outs would let requests through.
    .replace(/timeout \d+ms/g, "timeout 30s");
  await save(terminal, "deploy/Caddyfile", config);
  const application = createServer((_, response) => response.end()).listen(
    terminal.ports[3000],
    "127.0.0.1",
  );
  t.after(() => application.close().closeAllConnections());
}
