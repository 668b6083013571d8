import { internalsOf } from '../../src/history/node.ts';

/** Twice, since the first may only join a look that began before the test's last change. */
export async function lookAtClient(node) {
  const { watch } = internalsOf(node).reader.headers;
  await watch.look();
  await watch.look();
}

export async function traceAt(url, query) {
  const headers = { 'content-type': 'application/json' };
  return (await fetch(`${url}/trace`, { method: 'POST', headers, body: JSON.stringify(query) })).json();
}

/** Each sample's value, under its name and labels as they are written, less the prefix. */
export async function metricsAt(url) {
  const text = await (await fetch(`${url}/metrics`)).text();
  return Object.fromEntries(
    Array.from(text.matchAll(/^waystone_(\S+) (.+)/gm), ([, name, value]) => [name, Number(value)]),
  );
}
