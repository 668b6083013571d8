import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const read = (path) => readFileSync(new URL(`../../dist/${path}`, import.meta.url), 'utf8');
const DECLARATION = /^(?:export )?(?:declare )?(?:interface|type|class|function) (\w+).*?(?=^\w|(?!.))/gms;

test('every type that a public signature of waystone/relay names is exported', () => {
  const declarations = Object.create(null);
  for (const path of readdirSync(new URL('../../dist', import.meta.url), { recursive: true })) {
    if (!/^(base|relay|server.relay|net.http-server).*\.d\.ts$/.test(path)) continue;
    const code = read(path).replaceAll(/\/\*\*.*?\*\//gs, '');
    for (const [text, name] of code.matchAll(DECLARATION)) declarations[name] = text;
  }
  // `Logger['info']` names it.
  delete declarations.LogMethod;
  const exported = new Set(read('api/relay.d.ts').replaceAll(/'.*?'/g, '').match(/\w+/g));
  const named = [...exported].flatMap((name) => declarations[name]?.match(/\b[A-Z]\w+/g) ?? []);
  expect(named).toContain('CallTarget');
  expect([...new Set(named)].filter((name) => name in declarations && !exported.has(name))).toEqual([]);
});
