// The top of "Watch": whether all is well, and who is in the fleet.

import { byId, denials, element, fact, grouped, withData } from "./dom.js";
import { patch } from "./patch.js";
import { lengthOf } from "./time.js";
import { chart, totalsOf, wholeHistory } from "./traffic.js";

/** @typedef {import("./status.js").Server} Server */
/** @typedef {import("./status.js").Status} Status */

/** A process that has gone is named for as long as it would have been in the chart. */
const GONE_FOR = 300_000;
const MOST_GONE_NAMED = 3;

/**
 * When each process was last in the fleet, by its name and start.
 * @type {Map<string, {name: string, seenAt: number}>}
 */
const seen = new Map();

/** @type {(server: Server) => string} */
const idOf = (server) => `${server.name} ${server.started_at}`;

/**
 * A digest is that of the rules file, and perhaps that of an Envoy config, which
 * no program has.
 * @type {(servers: Server[]) => boolean}
 */
function haveOtherRules(servers) {
  const digests = servers.map((server) => server.rules_digest.split("-"));
  const ofRules = new Set(digests.map(([rules]) => rules));
  const ofEnvoy = new Set(digests.flatMap((parts) => parts.slice(1)));
  return ofRules.size > 1 || ofEnvoy.size > 1;
}

/**
 * An outage has several effects, which are told as one.
 * @type {(status: Status) => string | false}
 */
function outageIn({ store, fleet, overrides }) {
  const effects = [
    store.error && "Redis is down, so each rule's failure policy decides.",
    fleet.error &&
      "The rest of the fleet cannot be read, so the counts are this server's alone.",
    overrides.state === "loading" &&
      "This server has not been able to read the overrides, so it may be missing some.",
    overrides.state === "stale" &&
      "This server obeys the overrides that it last read.",
    // The error is a chain of causes, and the last one is the root.
    store.error &&
      `The cause: ${store.error
        .replace(/ \(os error \d+\)/, "")
        .split(": ")
        .at(-1)}.`,
  ];
  return effects.filter(Boolean).join(" ") || false;
}

/** @type {(status: Status) => string[]} */
export function noticesOf(status) {
  const { servers } = status.fleet;
  const failed = servers.filter(({ reload }) => reload?.error);
  const names = failed.map(({ name }) => name).join(", ");
  return [
    outageIn(status),
    failed.length > 0 &&
      `A reload failed on ${names}, so the old rules stay. ${failed[0].reload?.error}`,
    haveOtherRules(servers) &&
      "The servers and programs do not all have the same rules.",
  ].filter((notice) => typeof notice === "string");
}

/**
 * Says why the totals have dropped, if a process has gone.
 * @type {(fleet: Status["fleet"]) => string}
 */
function departures({ servers, error, now_ms: now }) {
  if (error) return "";
  for (const server of servers)
    seen.set(idOf(server), { name: server.name, seenAt: now });
  for (const [id, { seenAt }] of seen)
    if (now - seenAt > GONE_FOR) seen.delete(id);
  const gone = [...seen].filter(
    ([id]) => !servers.some((it) => idOf(it) === id),
  );
  if (gone.length === 0) return "";
  const named = gone.slice(-MOST_GONE_NAMED).map(([, { name, seenAt }]) => {
    const successor = servers.find((it) => it.name === name);
    const [what, time] = successor
      ? ["restarted", Date.parse(successor.started_at)]
      : ["stopped reporting", seenAt];
    return `${name} ${what} ${lengthOf(Math.max(now - time, 1000))} ago.`;
  });
  const others = gone.length - named.length;
  const more = others ? ` So did ${grouped(others)} more.` : "";
  return `${named.join(" ")}${more} What ${gone.length > 1 ? "they" : "it"} had counted has left the totals.`;
}

/** @type {(server: Server) => HTMLElement} */
function memberRow(server) {
  const {
    name,
    is_program: isProgram,
    version,
    rules_digest: digest,
    backlog,
  } = server;
  const waiting = `${grouped(backlog)} ${backlog === 1 ? "entry waits" : "entries wait"} to be written to Redis.`;
  const about = element(
    "div.grow",
    element("p", name, element("span.tag", isProgram ? "program" : "server")),
    element("p.hint", `Version ${version}, rules `, element("code", digest)),
    backlog ? element("p.bad", waiting) : "",
  );
  return withData(element("li.row", about), { id: idOf(server) });
}

/** @type {(status: Status, isStale: boolean) => void} */
export function drawHealth({ store, fleet, overrides, role }, isStale) {
  const [health, tone] = isStale
    ? ["? Unknown"]
    : store.error
      ? ["✕ Down", "bad"]
      : ["✓ Up", "good"];
  const programs = fleet.servers.filter((it) => it.is_program).length;
  const backlog = fleet.servers.reduce((sum, it) => sum + it.backlog, 0);
  const isWhole = !isStale && !fleet.error;
  patch(byId("summary"), [
    fact("Store", health, tone),
    fact("Servers", isWhole ? fleet.servers.length - programs : "?"),
    fact("Programs", isWhole ? programs : "?"),
    fact("Backlog", backlog, backlog ? "bad" : undefined),
    fact("Overrides", overrides.state === "loading" ? "?" : overrides.count),
  ]);
  const rights =
    role === "admin" ? "" : " Your token can look, but cannot change anything.";
  patch(byId("store-name"), [new Text(`The store is ${store.name}.${rights}`)]);
}

/** @param {Status} status */
export function drawFleet(status) {
  const history = wholeHistory(status);
  const [allowed, denied] = totalsOf(history);
  patch(byId("traffic"), [
    element("div.facts", fact("Allowed", allowed), denials("Denied", denied)),
    chart(history, status.fleet),
  ]);
  patch(
    byId("departures"),
    [new Text(departures(status.fleet))].filter((it) => it.data),
  );
  patch(byId("servers"), status.fleet.servers.map(memberRow));
}
