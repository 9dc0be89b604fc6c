// Amounts and times as people read them.

const HOUR = 3600, DAY = 24 * HOUR, HOURS_PER_MONTH = 730, MIB = 2 ** 20, GIB = 2 ** 30;

const figure = (value, digits = 0) => value.toLocaleString("en-US", { maximumFractionDigits: digits });
const counted = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const cpuText = (millicores) => (millicores < 1000 ? `${figure(millicores)}m` : `${figure(millicores / 1000, 2)} CPU`);
const memoryText = (bytes) => (bytes < GIB ? `${Math.round(bytes / MIB)}Mi` : `${figure(bytes / GIB, 2)}Gi`);
const seconds = (time) => Date.parse(time) / 1000;

function money(amount, currency) {
  const size = Math.abs(amount), text = size >= 10 ? figure(size) : size.toFixed(2);
  return (amount < 0 ? "−" : "") + (currency === "USD" ? `$${text}` : `${text} ${currency}`);
}

const monthly = (perHour, currency) => money(perHour * HOURS_PER_MONTH, currency);

function ago(time) {
  const age = Date.now() / 1000 - seconds(time);
  for (const [unit, size, least] of [["day", DAY, 2], ["hour", HOUR, 2], ["minute", 60, 1]]) {
    if (Math.abs(age) >= least * size) return `${counted(Math.floor(Math.abs(age) / size), unit)} ${age > 0 ? "ago" : "ahead"}`;
  }
  return "just now";
}

// In the reader's own time zone.
const dated = (unixSeconds, parts) => new Date(unixSeconds * 1000).toLocaleString(undefined, parts);
const dayText = (unixSeconds) => dated(unixSeconds, { month: "short", day: "numeric" });
const clockText = (unixSeconds) => dated(unixSeconds, { hour: "numeric", minute: "2-digit" });
const momentText = (unixSeconds) => `${dayText(unixSeconds)}, ${clockText(unixSeconds)}`;
