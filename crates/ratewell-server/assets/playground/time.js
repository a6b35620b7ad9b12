// Times as people say them. Each comes from the store's clock, since the
// browser's may be wrong, and each names its zone.

/**
 * @param {number} milliseconds
 * @returns {string} Rounded up, so that a wait is never understated.
 */
export function lengthOf(milliseconds) {
  const [tenths, seconds, minutes, hours] = [100, 1e3, 6e4, 36e5].map((unit) =>
    Math.ceil(milliseconds / unit),
  );
  /** @type {(count: number, size: number, large: string, small: string) => string} */
  const two = (count, size, large, small) =>
    `${Math.floor(count / size)} ${large}${count % size ? ` ${count % size} ${small}` : ""}`;
  if (tenths < 100) return `${tenths / 10} s`;
  if (seconds < 120) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60
    ? two(minutes, 60, "h", "min")
    : two(hours, 24, "days", "h");
}

/** @type {(zone: string) => boolean} */
export function isKnownZone(zone) {
  try {
    return Boolean(new Intl.DateTimeFormat("en-GB", { timeZone: zone }));
  } catch {
    return false;
  }
}

/**
 * @param {number} time In Unix milliseconds.
 * @param {number} now The date is left out on this day, and the year in this year.
 * @param {string} [zone] A quota's own. Without it, the zone is the reader's.
 * @returns {string} Such as "15 Jan, 00:00 UTC".
 */
export function instant(time, now, zone) {
  const timeZone = zone && isKnownZone(zone) ? zone : undefined;
  /** @type {(at: number, parts: Intl.DateTimeFormatOptions) => string} */
  const text = (at, parts) =>
    new Date(at).toLocaleString("en-GB", { ...parts, timeZone });
  /** @type {(parts: Intl.DateTimeFormatOptions) => boolean} */
  const isAsNow = (parts) => text(time, parts) === text(now, parts);
  const year = isAsNow({ year: "numeric" }) ? undefined : "numeric";
  const date = isAsNow({ dateStyle: "short" })
    ? ""
    : `${text(time, { day: "numeric", month: "short", year })}, `;
  const clock = text(time, {
    hour: "2-digit",
    minute: "2-digit",
    timeZoneName: timeZone ? undefined : "short",
  });
  return `${date}${clock}${timeZone ? ` ${timeZone}` : ""}`;
}

/**
 * @param {number} wait In milliseconds.
 * @param {number} now In Unix milliseconds.
 * @param {string} [zone]
 * @returns {string} Such as "in 6 min (14:32 UTC)".
 */
export function when(wait, now, zone) {
  const length = `in ${lengthOf(wait)}`;
  return wait < 60_000 && !zone
    ? length
    : `${length} (${instant(now + wait, now, zone)})`;
}
