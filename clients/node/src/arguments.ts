// Reading what a caller gives, whatever its types say.

import { Buffer } from "node:buffer";

/** Longer than any clock runs, and so as good as for ever. */
const LONGEST_MS = 5e12;

export function typeOf(value: unknown): string {
  return value === null
    ? "null"
    : Array.isArray(value)
      ? "an array"
      : typeof value;
}

export function micros(name: string, milliseconds: unknown): number {
  if (typeof milliseconds !== "number") {
    throw new TypeError(
      `${name} must be a number of milliseconds, not ${typeOf(milliseconds)}`,
    );
  }
  if (!(milliseconds >= 0))
    throw new RangeError(`${name} must be 0 or more, not ${milliseconds}`);
  return Math.round(Math.min(milliseconds, LONGEST_MS) * 1000);
}

/** A length of time, as a request spells it. */
export function timeText(name: string, milliseconds: unknown): string {
  return `${(micros(name, milliseconds) / 1e6).toFixed(6)}s`;
}

/** JSON would turn NaN into null, which means the default. */
export function count<T>(name: string, value: T): T {
  if (typeof (value ?? 0) !== "number")
    throw new TypeError(`${name} must be a number, not ${typeOf(value)}`);
  if (typeof value === "number" && !Number.isSafeInteger(value)) {
    throw new RangeError(`${name} must be a whole number, not ${value}`);
  }
  return value;
}

/** A mistyped option must not pass for its default. */
export function knownOptions<T extends object>(
  options: T,
  ...names: string[]
): T {
  if (typeOf(options) !== "object")
    throw new TypeError(`options must be an object, not ${typeOf(options)}`);
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    throw new TypeError(
      `option ${JSON.stringify(unknown)} is unknown here; the options are ${names.join(", ")}`,
    );
  }
  return options;
}

export function keyText(key: unknown): string {
  if (typeof key === "string") return key;
  if (typeof key === "bigint" || Number.isSafeInteger(key)) return String(key);
  throw new TypeError(
    `a key must be a string or a whole number, not ${typeof key === "number" ? key : typeOf(key)}`,
  );
}

export function keyField(key: unknown): string | { hex: string } {
  if (!ArrayBuffer.isView(key)) return keyText(key);
  return {
    hex: Buffer.from(key.buffer, key.byteOffset, key.byteLength).toString(
      "hex",
    ),
  };
}

export function anchorText(anchor: unknown): unknown {
  if (typeof anchor === "number")
    throw new TypeError(
      'anchor must be a date on which a window starts, such as "2026-01-31"',
    );
  return anchor instanceof Date ? anchor.toISOString() : anchor;
}
