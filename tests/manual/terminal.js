// A reader's shell, with a Redis running. The ports that a page names stand for
// free ones, and whatever it starts ends with the test.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { dirname, resolve } from "node:path";
import { setTimeout } from "node:timers/promises";
import { binary, environment } from "../programs.js";

const PORTS = [3000, 6379, 6400, 8000, 8080, 8081, 8082, 8090];
const END = "\x1e";

// Below the ports that the system gives to outgoing connections, which could
// take one meanwhile.
let lastPort = 10_000 + Math.floor(Math.random() * 20_000);

async function freePort() {
  for (;;) {
    const server = createServer().listen(++lastPort, "127.0.0.1");
    const isFree = await once(server, "listening").then(Boolean, () => false);
    if (isFree)
      return new Promise((resolve) => server.close(() => resolve(lastPort)));
  }
}

export async function eventually(attempt) {
  for (let tries = 0; tries < 300; tries++) {
    try {
      return await attempt();
    } catch {
      await setTimeout(100);
    }
  }
  return attempt();
}

export class Terminal {
  #shell;
  #printed = "";
  cwd;
  ports = {};

  static async open(t, cwd) {
    const terminal = new Terminal();
    terminal.cwd = cwd;
    for (const port of PORTS) terminal.ports[port] = await freePort();
    const env = {
      ...environment,
      // The frameworks' pages are for their current versions.
      PATH: [
        dirname(binary),
        resolve(".tools/python/bin"),
        resolve(".tools/conda/php-current/bin"),
        process.env.PATH,
      ].join(":"),
      // Caddy keeps its files in these.
      XDG_CONFIG_HOME: cwd,
      XDG_DATA_HOME: cwd,
      // PHP's spool goes here.
      TMPDIR: cwd,
      RATEWELL_LISTEN: terminal.withFreePorts("127.0.0.1:8080"),
      RATEWELL_URL: terminal.withFreePorts("http://127.0.0.1:8080"),
      RATEWELL_STORE_TIMEOUT: "30s",
    };
    const shell = (terminal.#shell = spawn("bash", {
      cwd,
      env,
      detached: true,
      stdio: ["pipe", "pipe", "ignore"],
    }));
    shell.stdout.on("data", (data) => (terminal.#printed += data));
    t.signal.addEventListener("abort", () =>
      process.kill(-shell.pid, "SIGKILL"),
    );
    await terminal.type(
      "redis-server --port 6379 --bind 127.0.0.1 --save '' >/dev/null &",
    );
    await terminal.type("disown"); // so that the page's own jobs count from 1
    return terminal;
  }

  withFreePorts(text) {
    const spelledOut = text.replace(/redis:\/\/127\.0\.0\.1(?!:)/g, "$&:6379");
    return spelledOut.replace(
      new RegExp(`\\b(${PORTS.join("|")})\\b`, "g"),
      (port) => this.ports[port],
    );
  }

  // Gives what the command printed. After one that starts a server, it waits as
  // a person would.
  async type(command) {
    this.#printed = "";
    this.#shell.stdin.write(
      `${this.withFreePorts(command)}\nprintf '${END}%s${END}' $?\n`,
    );
    while (this.#printed.split(END).length < 3)
      await once(this.#shell.stdout, "data");
    const [printed, status] = this.#printed.split(END);
    if (status !== "0")
      throw new Error(
        `${command}\nended with status ${status}, and printed:\n${printed}`,
      );
    if (command.endsWith("&"))
      await eventually(() => this.#connectTo(portOf(command)));
    return printed.replaceAll("\r", "");
  }

  async #connectTo(port) {
    const socket = connect(this.ports[port], "127.0.0.1");
    await once(socket, "connect");
    socket.destroy();
  }
}

function portOf(command) {
  const named = /(?:--port |runserver |(?:--listen|-S) \S+:)(\d+)/.exec(
    command,
  );
  const usual = { caddy: 8000, ratewell: 8080 }[command.split(" ")[0]];
  return named?.[1] ?? usual ?? 3000;
}
