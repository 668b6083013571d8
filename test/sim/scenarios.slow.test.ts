import { expect, test } from 'vitest';
import { signRoute } from '../../src/api/relay.ts';
import { Audit } from '../../src/testing/relay/audit.ts';
import { context, idOf, signerNamed } from '../relay/fixtures.ts';

const runSmall = async (name, seed) =>
  (await import(`../../lab/sim/scenarios/${name}.js`)).run({ seed, small: true });

test.each([
  'scale',
  'surround',
  'collusion',
  'churn',
  'partition',
  'portal',
  'fleet',
  'turnover',
  'strangers',
  'pace',
])('a small %s scenario holds', async (name) => {
  const judged = (await runSmall(name, 1)).figures.filter(({ holds }) => holds !== undefined);
  expect(judged.length).toBeGreaterThan(1);
  expect(judged.filter(({ holds }) => !holds)).toEqual([]);
});

test('one seed replays a run exactly, and another gives another', async () => {
  const [first, again, other] = [
    await runSmall('partition', 7),
    await runSmall('partition', 7),
    await runSmall('partition', 8),
  ];
  expect(again).toEqual(first);
  expect(other.fingerprint).not.toBe(first.fingerprint);
});

test('the audit notices a floor that falls or goes, and a route that nobody signed', async () => {
  const audit = new Audit();
  const database = audit.database();
  const signer = signerNamed('owner');
  const draft = await signRoute({ context, signer, relayId: idOf(signer) });
  audit.noteSigned(draft);
  const key = Buffer.of(1);
  await database.write(() => {
    for (const revision of [5, 6, 4])
      database.table('floors').put(key, Buffer.from(Float64Array.of(revision).buffer).reverse());
    database.table('floors').remove(key);
    for (const route of [draft, { ...draft, revision: 1 }])
      database.table('routes').put(key, Buffer.from(JSON.stringify(route)));
  });
  expect(audit).toMatchObject({ fallenFloors: 2, invalidValues: 1 });
});
