import { afterEach, expect, test, vi } from 'vitest';
import { signerNamedBy } from '../../src/cli/settings/keys.ts';
import { addressOf } from '../../src/relay/objects/neo.ts';
import { failure } from '../relay/fixtures.ts';
import { WIF, WIF_ADDRESS } from '../server/relay-fixtures.ts';
import { describeWithData, sharedJson } from '../support/shared-data.ts';
import { saved, savedOnWindows } from './in-process.ts';

afterEach(() => vi.unstubAllEnvs());

const addressFrom = async (flags) => addressOf((await signerNamedBy(flags, 'ACCOUNT')).publicKey);

test('a WIF comes from a file, or from the variable of its own role', async () => {
  expect(await addressFrom({ wifFile: savedOnWindows(WIF) })).toBe(WIF_ADDRESS);
  vi.stubEnv('WAYSTONE_ACCOUNT_WIF', WIF);
  expect(await addressFrom({})).toBe(WIF_ADDRESS);
  expect(await signerNamedBy({}, 'RELAY')).toBeUndefined();
});

test.each([
  ['a mistyped key', () => ({ wifFile: saved(`${WIF.slice(0, -1)}0`) }), 'invalid', /mistyped/],
  ['a key in place of a path', () => ({ wifFile: WIF }), 'misuse', /--wif-file: there is no such file/],
  ['a key in place of a wallet', () => ({ wallet: saved(WIF) }), 'invalid', /not JSON/],
  [
    'UTF-16',
    () => ({ wifFile: saved(Buffer.from(`\ufeff${WIF}`, 'utf16le')) }),
    'misuse',
    /save it as UTF-8/,
  ],
  ['a prompt with no terminal', () => ({ askWif: true }), 'misuse', /WAYSTONE_ACCOUNT_WIF/],
  ['two keys', () => ({ wallet: 'a', wifFile: 'b' }), 'misuse', /only one of/],
  ['an address with no wallet', () => ({ address: WIF_ADDRESS }), 'misuse', /need --wallet/],
])('%s is explained, and no secret is quoted', async (_, flags, code, reason) => {
  const error = await addressFrom(flags()).catch((thrown) => thrown);
  expect(error).toEqual(failure(code, reason));
  expect(`${error.stack} ${error.cause}`).not.toContain(WIF.slice(0, 8));
});

describeWithData("a wallet made by Neo's own code", () => {
  const [{ wallet, password }] = sharedJson('relay/nep6-wallets.json').vectors;
  const [first, preferred] = wallet.accounts.map(({ address }) => address);

  test('opens with a password from a file or the environment', async () => {
    const flags = { wallet: savedOnWindows(JSON.stringify(wallet, null, 2)) };
    vi.stubEnv('WAYSTONE_WALLET_PASSWORD', 'wrong');
    await expect(addressFrom(flags)).rejects.toEqual(failure('misuse', /password is wrong/));
    expect(await addressFrom({ ...flags, passwordFile: savedOnWindows(password) })).toBe(preferred);
    vi.stubEnv('WAYSTONE_WALLET_PASSWORD', password);
    expect(await addressFrom({ ...flags, address: first })).toBe(first);
  });
});
