// Times as people say them.

/**
 * @param {number} milliseconds
 * @returns {string} Rounded up, so that a wait is never understated.
 */
export function lengthOf(milliseconds) {
  const [tenths, seconds, minutes, hours] = [100, 1e3, 6e4, 36e5].map((unit) =>
    Math.ceil(milliseconds / unit),
  );
  /**
   * @type {(count: number, size: number, large: string, small: string) =>
   *   string}
   */
  const two = (count, size, large, small) =>
    `${Math.floor(count / size)} ${large}${count % size ? ` ${count % size} ${small}` : ""}`;
  if (tenths < 100) return `${(tenths / 10).toFixed(1)} s`;
  if (seconds < 120) return `${seconds} s`;
  if (minutes < 60) return `${minutes} min`;
  return minutes < 48 * 60
    ? two(minutes, 60, "h", "min")
    : two(hours, 24, "d", "h");
}

/**
 * @param {number} milliseconds From now.
 * @returns {string} Such as "in 6 min (14:32)".
 */
export function when(milliseconds) {
  const then = new Date(Date.now() + milliseconds);
  const isToday = then.toDateString() === new Date().toDateString();
  const time = then.toLocaleString("en-GB", {
    dateStyle: isToday ? undefined : "medium",
    timeStyle: "short",
  });
  return `in ${lengthOf(milliseconds)} (${time})`;
}
