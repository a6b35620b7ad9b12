// The form of "Try it": which fields each kind of limit has, and the request
// that they make.

import { byId, field, formById } from "./dom.js";

/**
 * @typedef {object} Limit As the HTTP API takes it.
 * @property {string} [rate]
 * @property {string} [algorithm]
 * @property {number} [burst]
 * @property {string} [timezone]
 * @property {string} [anchor]
 * @property {string[]} [lockout]
 * @property {number} [concurrent]
 */
/** @typedef {{key: string, limit: Limit, cost: number}} Request */

/** @type {Record<string, string>} */
const ABOUT = {
  "token-bucket":
    "Holds up to the capacity, and gains the refill at the end of each interval.",
  "leaky-bucket": "Holds up to the capacity, and gains the refill smoothly.",
  "fixed-window":
    "Admits the capacity in each window, which opens at its first request.",
  "sliding-log": "Admits the capacity in any span of one window, exactly.",
  "sliding-counter":
    "Estimates the last window from two counts, and keeps that under the capacity.",
  "sliding-slices":
    "Counts in 60 slices of the window, and never admits more than the capacity in one window. A plain rate gets this one.",
  quota:
    "An allowance that renews by the customer's calendar, at midnight in their time zone.",
  concurrent:
    "Caps the work in flight. Each request that is allowed starts a job, which holds a slot until it ends.",
  lockout:
    "The attempt that goes over the limit shuts the key out. Each later offence gets the second length, until the key is reset or a day has passed since its last lock-out.",
};

const OWN_KEY = "ratewell-own-key";

export const settings = formById("settings");

/** @type {(name: string) => string} */
const text = (name) => field(settings, name).value;
/** @type {(name: string) => number} */
const number = (name) => field(settings, name).valueAsNumber;

/**
 * @returns {string} What the `data-for` of a field names: a kind of limit or,
 *   for a rate, "bucket" or "window".
 */
function shape() {
  if (text("kind") !== "rate") return text("kind");
  return text("algorithm").endsWith("bucket") ? "bucket" : "window";
}

export function showFieldsOfKind() {
  for (const label of settings.querySelectorAll("label")) {
    label.hidden = label.dataset.for?.split(" ").includes(shape()) === false;
    label.control?.toggleAttribute("disabled", label.hidden);
  }
  byId("about").textContent =
    ABOUT[text("kind") === "rate" ? text("algorithm") : text("kind")] ?? "";
}

/** @returns {Limit} */
function limit() {
  switch (shape()) {
    case "bucket":
      return {
        rate: `${number("refill")}/${number("interval")}s`,
        algorithm: text("algorithm"),
        burst: number("capacity"),
      };
    case "window":
      return {
        rate: `${number("capacity")}/${number("window")}s`,
        algorithm: text("algorithm"),
      };
    case "quota":
      return {
        rate: `${number("quota")}/${text("per")}`,
        timezone: text("timezone"),
        anchor: text("anchor"),
      };
    case "concurrent":
      return { concurrent: number("slots") };
    default:
      return {
        rate: `${number("attempts")}/${number("within")}s`,
        algorithm: "sliding-log",
        lockout: [`${number("first")}s`, `${number("later")}s`],
      };
  }
}

/** @returns {Request} */
export function request() {
  return {
    key: text("key"),
    limit: limit(),
    cost: field(settings, "cost").disabled ? 1 : number("cost"),
  };
}

/** @returns {number} How long a job holds its slot, in milliseconds. */
export function jobLength() {
  return Math.round(number("job") * 1000);
}

field(settings, "timezone").append(
  ...Intl.supportedValuesOf("timeZone")
    .filter((zone) => zone !== "UTC")
    .map((zone) => new Option(zone.replaceAll("_", " "), zone)),
);

// Each visitor has a key, so that nobody meets the usage or the offences of another.
const ownKey =
  sessionStorage.getItem(OWN_KEY) ??
  `user:${Math.random().toString().slice(2, 9)}`;
sessionStorage.setItem(OWN_KEY, ownKey);
field(settings, "key").defaultValue = ownKey;
