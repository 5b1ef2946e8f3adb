// Numbers, names and times, as a person would write them.

const NAMES = new Map([
  ...["ac", "dc", "cpu", "gps", "hdop", "pdop", "vdop", "id", "msl", "uv", "voc", "tvoc", "rssi", "pv", "mppt", "usb"]
    .map((word) => [word, word.toUpperCase()]),
  ["co2", "CO₂"], ["eco2", "eCO₂"], ["nox", "NOx"], ["ph", "pH"],
]);
const SPANS = [["s", 1, 59.5], ["min", 60, 99.5], ["h", 3600, 47.5], ["days", 86400, 730], ["years", 31536000, Infinity]];

export const count = (number) => number.toLocaleString();

export const plural = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

export const dotted = (...notes) => notes.filter(Boolean).join(" · ");

// A path, an address or a key at the start keeps its case.
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]*(,? |$))/, (letter) => letter.toUpperCase());

export function spellName(field) {
  const words = field.replace(/(?<![a-z])(pm|count_)(\d+)_(\d)(?!\d)/gi, "$1$2.$3").split(/_+/).filter(Boolean);
  const spelt = words.map((word) => NAMES.get(word) ?? (/^(pm[\d.]+|[la]\d|[xyz])$/.test(word) ? word.toUpperCase() : word));
  return sentence(spelt.join(" ")) || field;
}

// 20.97 for 20.970000000000002. A large count keeps its digits.
export const withoutNoise = (value) => (Number.isInteger(value) ? value : Number(value.toPrecision(Math.abs(value) < 1e6 ? 12 : 15)));

// With the field's own decimals, if it has any. Otherwise four digits, but every whole one and a tenth.
// A position needs six decimals to be within a step.
export function spellValue(value, field = "", unit = "", fixed = undefined) {
  if (typeof value === "boolean") return (field === "on" ? ["off", "on"] : ["no", "yes"])[+value];
  if (typeof value !== "number") return String(value);
  const size = Math.abs(value);
  const useGrouping = Boolean(unit) && size >= 1e4;
  if (fixed !== undefined && size < 1e15) {
    return (Number(value.toFixed(fixed)) || 0).toLocaleString(undefined, { minimumFractionDigits: fixed, maximumFractionDigits: fixed, useGrouping });
  }
  if (size && (size < 1e-6 || size >= 1e15)) return Number(value.toPrecision(4)).toExponential();
  const isPosition = /(^|[._])(lat|lon|lng|latitude|longitude)$/i.test(field);
  const decimals = isPosition ? 6 : size >= 100 ? 1 : /^(°C|°F|%)$/.test(unit) && size >= 0.01 ? 2 : null;
  const digits = decimals ? { maximumFractionDigits: decimals } : { maximumSignificantDigits: 4 };
  return (value || 0).toLocaleString(undefined, { ...digits, useGrouping });
}

export function spellSpan(seconds) {
  const [unit, size] = SPANS.find(([, size, below]) => seconds < size * below);
  return `${count(Math.round(seconds / size))} ${unit}`;
}

export const spellAge = (seconds) => (seconds < 1.5 ? "just now" : `${spellSpan(seconds)} ago`);

// For what may have begun before a restart, and so has no age on the gateway's steady clock.
export function spellMoment(time, now) {
  const date = new Date(time), isToday = date.toDateString() === new Date(now).toDateString();
  return date.toLocaleString(undefined, { ...(isToday || { day: "numeric", month: "short" }), hour: "numeric", minute: "2-digit" });
}

export function spellSize(bytes) {
  const [unit, size] = [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]].find(([, size]) => bytes >= size) ?? ["B", 1];
  return `${(bytes / size).toLocaleString(undefined, { maximumSignificantDigits: 3 })} ${unit}`;
}

export function spellRate(perSecond) {
  const [unit, size] = [["s", 1], ["min", 60]].find(([, size]) => perSecond * size >= 0.95) ?? ["h", 3600];
  return perSecond ? `${(perSecond * size).toLocaleString(undefined, { maximumSignificantDigits: 2 })}/${unit}` : "0";
}

// One word for a source, a node, an output or a sink. A part with a problem is never called up.
export function stateOf(status, name) {
  const each = [status.sources, status.nodes, status.outputs, status.sinks].find((all) => Object.hasOwn(all, name))[name];
  if (["down", "paused", "asleep"].includes(each.state)) return each.state;
  if (each.warming_up) return "warming up";
  if (status.alarms.some((alarm) => alarm.node === name)) return "alarm";
  const values = Object.keys(each.values ?? {});
  if (each.stale ?? (values.length && each.stale_fields.length === values.length)) return "stale";
  const isOwn = (problem) => problem.name === name && ["source", "node", "output", "sink"].includes(problem.kind);
  return status.problem_details.some(isOwn) ? "problem" : (each.state ?? "up");
}
