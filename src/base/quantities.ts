import { WaystoneError } from './errors.ts';

const PREFIXES = ['', 'k', 'm', 'g', 't'];

/** `2GB`, `1.5 GiB`, `500M` or a count of bytes. A GB is 10^9 bytes, and a GiB 2^30. */
export function parseSize(text: string): number {
  const [, amount, prefix = '', binary] =
    /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?$/.exec(text.trim().toLowerCase()) ?? [];
  const bytes = Math.round(Number(amount) * (binary ? 1024 : 1000) ** PREFIXES.indexOf(prefix));
  if (Number.isSafeInteger(bytes)) return bytes;
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a size, such as 500MB or 1.5GB`);
}

/** Rounded to three digits, in a form that `parseSize` reads. */
export function formatSize(bytes: number): string {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(PREFIXES.length - 1, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${rounded / 1000 ** power} ${PREFIXES[power]?.toUpperCase()}B`;
}

/** The two largest units, such as `3m 20s`. */
export function formatDuration(durationMs: number): string {
  const seconds = Math.ceil(durationMs / 1000);
  const parts = Object.entries({
    d: seconds / 86_400,
    h: (seconds / 3600) % 24,
    m: (seconds / 60) % 60,
    s: seconds % 60,
  });
  const largest = parts.findIndex(([unit, amount]) => amount >= 1 || unit === 's');
  return parts
    .slice(largest, largest + 2)
    .map(([unit, amount]) => `${Math.floor(amount)}${unit}`)
    .join(' ');
}

const UNITS_MS: [name: RegExp, ms: number][] = [
  [/^(ms|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];

/** Milliseconds in `30s`, `1.5 hours` or `3m 20s`. A bare number is refused, since programs differ on its unit. */
export function parseDuration(text: string): number {
  let totalMs = 0;
  const rest = text.toLowerCase().replaceAll(/(\d+(?:\.\d+)?)\s*([a-z]+)/g, (_, amount, unit) => {
    totalMs += Number(amount) * (UNITS_MS.find(([name]) => name.test(unit))?.[1] ?? Number.NaN);
    return '';
  });
  if (rest !== text && rest.trim() === '' && Number.isFinite(totalMs)) return Math.round(totalMs);
  throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a duration, such as 500ms, 30s or 2m`);
}
