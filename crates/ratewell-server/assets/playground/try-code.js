// The limit of "Try it" as a program to copy, in each language.

import { needsToken } from "./api.js";

/** @typedef {import("./try-settings.js").Limit} Limit */
/** @typedef {import("./try-settings.js").Request} Request */

/**
 * JSON's spelling, which Python, JavaScript, Rust and YAML read alike for text
 * with no control characters.
 * @type {(value: unknown) => string}
 */
function literal(value) {
  return Array.isArray(value)
    ? `[${value.map(literal).join(", ")}]`
    : JSON.stringify(value);
}

/**
 * Single quotes, since PHP would fill in a `$name` between double ones.
 * @type {(value: unknown) => string}
 */
function phpLiteral(value) {
  if (Array.isArray(value)) return `[${value.map(phpLiteral).join(", ")}]`;
  return typeof value === "string"
    ? `'${value.replace(/['\\]/g, "\\$&")}'`
    : String(value);
}

/** @type {(limit: Limit) => {rate: string, options: [string, unknown][]}} */
function partsOf({ rate, concurrent, ...options }) {
  return {
    rate: rate ?? `${concurrent} concurrent`,
    options: Object.entries(options),
  };
}

/** @type {(request: Request) => string} */
function curl({ key, limit, cost }) {
  // With the playground's name, the command spends what this page shows.
  const body = JSON.stringify({
    key,
    limit: { name: "playground", ...limit },
    cost,
  }).replaceAll("'", "'\\''");
  const url = new URL(
    limit.concurrent ? "v1/reserve" : "v1/check",
    location.href,
  );
  const token = needsToken()
    ? '  -H "Authorization: Bearer $RATEWELL_TOKEN" \\\n'
    : "";
  return `curl -i ${url} \\\n${token}  -d '${body}'`;
}

/** @type {(request: Request) => string} */
function python({ key, limit, cost }) {
  const { rate, options } = partsOf(limit);
  const given = [
    literal(rate),
    ...options.map(([name, value]) => `${name}=${literal(value)}`),
  ];
  const use = limit.concurrent
    ? `with store.reserve(limit, ${literal(key)}) as job:  # a denial raises ratewell.Denied
    print(job.decision.remaining, "left")`
    : `decision = store.check(limit, ${literal(key)}, ${cost})
print(decision.remaining, "left" if decision.allowed else "left: denied")`;
  return `from ratewell import Limit, Store

store = Store()  # or Store("redis://127.0.0.1")
limit = Limit(${given.join(", ")})

${use}`;
}

/** @type {(request: Request) => string} */
function node({ key, limit, cost }) {
  const { rate, options } = partsOf(limit);
  const given = options
    .map(([name, value]) => `${name}: ${literal(value)}`)
    .join(", ");
  const use = limit.concurrent
    ? `// A denial throws a DeniedError.
await store.reserve(limit, ${literal(key)}, async (job) => console.log(job.decision.remaining, "left"));`
    : `const decision = await store.check(limit, ${literal(key)}, { cost: ${cost} });
console.log(decision.remaining, decision.allowed ? "left" : "left: denied");`;
  return `import { Limit, Store } from "ratewell";

const store = new Store(); // or new Store("redis://127.0.0.1")
const limit = new Limit(${literal(rate)}${given && `, { ${given} }`});

${use}`;
}

/** @type {(request: Request) => string} */
function php({ key, limit, cost }) {
  const { rate, options } = partsOf(limit);
  const given = [
    phpLiteral(rate),
    ...options.map(([name, value]) => `${name}: ${phpLiteral(value)}`),
  ];
  const call = limit.concurrent
    ? `reserve(${phpLiteral(key)}); // holds a slot while you keep it`
    : `allow(${phpLiteral(key)}, ${cost});`;
  return `<?php
require 'vendor/autoload.php';

$client = Ratewell\\Client::redis(function () {
    $redis = new Redis();
    $redis->connect('127.0.0.1');
    return $redis;
});
$limiter = $client->limiter(new Ratewell\\Limit(${given.join(", ")}));

$decision = $limiter->${call}
echo $decision->failure ?? $decision->remaining . ($decision->allowed ? ' left' : ' left: denied');`;
}

/** @type {(limit: Limit) => string} */
function rustLimit({ rate, algorithm = "fixed-window", lockout, ...options }) {
  const variant = algorithm.replace(/(?:^|-)(.)/g, (_, letter) =>
    letter.toUpperCase(),
  );
  const calls = Object.entries(options).map(
    ([name, value]) => `.${name}(${literal(value)})`,
  );
  if (lockout)
    calls.push(
      `.lockout(${literal(lockout.map(parseFloat))}.map(std::time::Duration::from_secs))`,
    );
  return [
    `Limit::builder(Algorithm::${variant}, ${literal(rate)}.parse()?)`,
    ...calls,
    ".build()?",
  ].join("\n        ");
}

/** @type {(request: Request) => string} */
function rust({ key, limit, cost }) {
  if (limit.concurrent) {
    return `use std::time::Duration;
use ratewell::{Limit, Store};

#[tokio::main]
async fn main() -> Result<(), ratewell::Error> {
    let store = Store::memory();
    let limit: Limit = ${literal(partsOf(limit).rate)}.parse()?;

    // The slot is held until _job is dropped. On a denial, _job is None.
    let (decisions, _job) = store.reserve([limit.on(${literal(key)})], Duration::from_secs(60)).await?;
    println!("{} left", decisions.summary().remaining());
    Ok(())
}`;
  }
  return `use ratewell::{Algorithm, Limit, Limiter};

fn main() -> Result<(), ratewell::Error> {
    let limit = ${rustLimit(limit)};
    let limiter = Limiter::new(limit);

    let decision = limiter.check_n(${literal(key)}, ${cost});
    println!("{} left{}", decision.remaining(), if decision.is_allowed() { "" } else { ": denied" });
    Ok(())
}`;
}

/** @type {(request: Request) => string} */
function rules({ limit, cost }) {
  const fields = Object.entries(limit).map(
    ([name, value]) => `      ${name}: ${literal(value)}`,
  );
  const lines = [
    "rules:",
    "  - name: api",
    "    key: ip",
    "    limit:",
    ...fields,
  ];
  if (cost !== 1) lines.push(`    cost: ${cost}`);
  if (limit.concurrent)
    lines.unshift(
      "# For middleware or your code. A gateway skips a concurrent limit.",
    );
  return lines.join("\n");
}

/** @type {Record<string, (request: Request) => string>} */
export const WRITERS = { curl, python, node, php, rust, rules };
