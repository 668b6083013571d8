export interface Format {
  json?: boolean;
}

/** Escapes whatever a terminal would obey, or that reorders text. Inside a JSON string, the value stays the same. */
export function printable(text: string): string {
  return text.replaceAll(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Prints a result on stdout: as one line of JSON, or as text for people. */
export function print({ json }: Format, result: object, text: string): void {
  console.log((json ? JSON.stringify(result) : text).split('\n').map(printable).join('\n'));
}

/** The same on stderr, for what is not a result. */
export function printAside({ json }: Format, event: object, ...lines: string[]): void {
  console.error((json ? [JSON.stringify(event)] : lines).map(printable).join('\n'));
}

/** A line for each field that has a value, aligned. No value can begin a line of its own. */
export function table(fields: object, indent = ''): string {
  const rows = Object.entries(fields).filter(([, value]) => value !== undefined);
  const width = Math.max(...rows.map(([name]) => name.length));
  return rows.map(([name, value]) => printable(`${indent}${name.padEnd(width)}  ${value}`)).join('\n');
}

export function counted(count: number, thing: string): string {
  return `${count.toLocaleString('en')} ${thing}${count === 1 ? '' : 's'}`;
}
