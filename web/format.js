const UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

const rounded = (value) => Number(value.toPrecision(3));

export const count = (value) => value.toLocaleString('en');

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;

export const percent = (share) => `${rounded(100 * share)}%`;

export function size(bytes) {
  const whole = rounded(Math.round(bytes));
  const power = Math.min(UNITS.length - 1, Math.floor(Math.log10(Math.max(1, whole)) / 3));
  return `${rounded(whole / 1000 ** power)} ${UNITS[power]}`;
}

export const duration = (ms) =>
  ms < 1000 ? `${ms.toFixed(ms < 100 ? 1 : 0)} ms` : `${rounded(ms / 1000)} s`;

/** A longer time, to the second, the minute or the day. */
export function timeSpan(ms) {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 2) return `${Math.round(ms / 1000)} s`;
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return counted(Math.floor(hours / 24), 'day');
  return hours === 0 ? `${minutes} min` : `${hours} h ${minutes % 60} min`;
}

/** With its date, unless that is today. */
export const timeOf = (date) =>
  date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : date.toLocaleString();

/** A node's message as a sentence. One that begins with an id keeps its case. */
export const sentence = (message) =>
  message
    .trim()
    .replace(/^[a-z](?=[a-z]* )/, (letter) => letter.toUpperCase())
    .replace(/\.?$/, '.');

/** A node id differs at its start, and a Peer ID only at its end. */
export const shortId = (id) => (id.startsWith('0x') ? `${id.slice(0, 8)}…` : `…${id.slice(-8)}`);

/** How far through the keyspace a point or a distance is, from 0 to 1. Precise enough to draw. */
export const shareOf = (point) => Number(point) / 2 ** 256;
