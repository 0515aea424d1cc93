// Figures as text.
const decimals = (digits) => new Intl.NumberFormat("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const [WHOLE, TENTHS, HUNDREDTHS] = [0, 1, 2].map(decimals);

/** As summary.py writes the scores. */
export const metres = (value) => `${(value < 1 ? HUNDREDTHS : TENTHS).format(value)} m`;
export const dbm = (value) => `${TENTHS.format(value).replace("-", "−")} dBm`;
export const percent = (share) => `${TENTHS.format(100 * share)}%`;
export const count = (number, noun, nouns = `${noun}s`) => `${WHOLE.format(number)} ${number === 1 ? noun : nouns}`;

/** UTC, to the millisecond. */
export const stamp = (seconds) => new Date(Math.round(seconds * 1000)).toISOString().slice(0, -1).replace("T", " ");
export const clock = (seconds) => stamp(seconds).slice(11, 19);

export function duration(seconds) {
  if (seconds < 120) return `${(seconds < 10 && seconds ? TENTHS : WHOLE).format(seconds)} s`;
  return seconds < 7200 ? `${WHOLE.format(seconds / 60)} min` : `${TENTHS.format(seconds / 3600)} h`;
}

/** The parts that apply, on one line. */
export const facts = (...parts) => parts.filter(Boolean).join(" · ");
