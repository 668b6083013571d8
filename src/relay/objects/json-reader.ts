export type Json = null | boolean | number | string | readonly Json[] | JsonObject;

export interface JsonObject {
  readonly [name: string]: Json;
}

/** The root is at depth 0. */
const MAX_DEPTH = 16;

const SPACE = /[ \t\n\r]*/y;
/** Only finds the end. `JSON.parse` judges what lies between the quotes. */
const STRING = /"[^"\\]*(?:\\.[^"\\]*)*"/y;
const WORD = /[\w+.-]+/y;
const LITERALS = new Map<string, Json>([
  ['true', true],
  ['false', false],
  ['null', null],
]);

/**
 * Reads in one pass, and throws a SyntaxError that gives the line and column. `JSON.parse` hides repeated names
 * and the form of numbers, and a parser's syntax tree takes over a hundred times the memory of a peer's text.
 */
export function readStrictJson(text: string): Json {
  let at = 0;

  function refuse(reason: string, offset = at): never {
    let [line, lineStart] = [1, 0];
    for (let end = text.indexOf('\n'); end >= 0 && end < offset; end = text.indexOf('\n', lineStart)) {
      [line, lineStart] = [line + 1, end + 1];
    }
    throw new SyntaxError(`${reason} (${line}:${offset - lineStart + 1})`);
  }

  function take(pattern: RegExp): string | undefined {
    const start = at;
    pattern.lastIndex = start;
    if (!pattern.test(text)) return undefined;
    at = pattern.lastIndex;
    return text.slice(start, at);
  }

  function skip(mark: string): boolean {
    take(SPACE);
    if (text[at] !== mark) return false;
    at++;
    return true;
  }

  function each(closer: string, read: () => void): void {
    if (skip(closer)) return;
    do read();
    while (skip(','));
    if (!skip(closer)) refuse(`expected , or ${closer}`);
  }

  function string(): string {
    const start = at;
    const quoted = take(STRING) ?? refuse('expected a string in double quotes');
    let value: string;
    try {
      value = JSON.parse(quoted);
    } catch {
      refuse('a string has a bad escape or a control character', start);
    }
    return /\p{Surrogate}/u.test(value) ? refuse('a string has a lone surrogate', start) : value;
  }

  function word(): Json {
    const start = at;
    const written = take(WORD) ?? refuse('expected a value');
    const literal = LITERALS.get(written);
    if (literal !== undefined) return literal;
    const number = Number(written);
    if (Number.isSafeInteger(number) && String(number) === written) return number;
    return refuse(
      Number.isNaN(number) ? 'expected a value' : 'a number is not a safe integer in its shortest form',
      start,
    );
  }

  function value(depth: number): Json {
    if (depth > MAX_DEPTH) refuse(`nested more than ${MAX_DEPTH} deep`);
    if (skip('[')) {
      const items: Json[] = [];
      each(']', () => items.push(value(depth + 1)));
      return items;
    }
    if (!skip('{')) return text[at] === '"' ? string() : word();
    const members = new Map<string, Json>();
    each('}', () => {
      take(SPACE);
      const [start, name] = [at, string()];
      if (members.has(name)) refuse('an object repeats a name', start);
      if (!skip(':')) refuse('expected :');
      members.set(name, value(depth + 1));
    });
    return Object.fromEntries(members);
  }

  const root = value(0);
  take(SPACE);
  return at === text.length ? root : refuse('expected the end');
}
