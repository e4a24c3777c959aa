// Numbers and times as people read them. Times are UTC, in milliseconds since 1970.

const SECOND = 1000, MINUTE = 60 * SECOND, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const TICK_STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 91, 182, 365, 730, 1826, 3652, 18262].map((count) => count * DAY),
].sort((a, b) => a - b);

export const whole = (count) => Math.round(count).toLocaleString("en-US");
export const short = (value, digits = 3) => Number(value.toPrecision(digits)).toLocaleString("en-US", { maximumSignificantDigits: digits });
export const counted = (count, one, many = `${one}s`) => `${whole(count)} ${count === 1 ? one : many}`;

const iso = (time) => new Date(Math.round(time)).toISOString();

// A series that has a rate but no start is dated 1970, which is not worth showing.
export function moment(time) {
  const [day, clock] = iso(time).slice(0, -1).replace(/\.000$/, "").split("T");
  return day === "1970-01-01" ? clock : `${day} ${clock}`;
}

export function timeTicks(from, to, most) {
  const step = TICK_STEPS.find((one) => (to - from) / one <= most) ?? TICK_STEPS.at(-1);
  const ticks = [];
  for (let time = Math.ceil(from / step) * step; time <= to; time += step) {
    const text = iso(time), isDate = step >= DAY || (time % DAY === 0 && time !== 0);
    ticks.push([time, isDate ? text.slice(0, 10) : text.slice(11, step < SECOND ? 23 : step < MINUTE ? 19 : 16)]);
  }
  return ticks;
}
