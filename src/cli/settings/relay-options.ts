import { Option } from 'commander';
import { WaystoneError } from '../../base/errors.ts';
import type { Signer } from '../../relay/objects/neo.ts';
import type { Wallet } from '../../relay/objects/wallet.ts';
import { required, SECRET_VARIABLES } from './definition.ts';
import { GENERAL } from './general.ts';
import { askHidden, readTextFile } from './secrets.ts';

export interface KeyFlags {
  wallet?: string;
  address?: string;
  passwordFile?: string;
  wifFile?: string;
  askWif?: boolean;
}

export const NETWORK_SETTINGS = { context: required(GENERAL.context), registry: required(GENERAL.registry) };

export const askWifOption = (): Option => new Option('--ask-wif', 'ask for a WIF key');

/** The existing Neo account that the flags or the environment name, if any. */
export async function signerNamedBy(flags: KeyFlags, role: 'RELAY' | 'ACCOUNT'): Promise<Signer | undefined> {
  const { signerFromWif, unlockWallet } = await import('../../api/relay.ts');
  const { wallet, address, passwordFile, wifFile, askWif } = flags;
  if ([wallet, wifFile, askWif].filter(Boolean).length > 1) {
    throw new WaystoneError(
      'misuse',
      'give only one of --wallet, --wif-file and --ask-wif, by flag, variable or file',
    );
  }
  if (wallet !== undefined) {
    return unlockWallet(await readWallet(wallet), { password: await readPassword(passwordFile), address });
  }
  if (address !== undefined || passwordFile !== undefined) {
    throw new WaystoneError('misuse', '--address and --password-file need --wallet');
  }
  const wif = await readWif(flags, SECRET_VARIABLES[role]);
  return wif === undefined ? undefined : signerFromWif(wif);
}

async function readWif({ wifFile, askWif }: KeyFlags, variable: string): Promise<string | undefined> {
  if (wifFile !== undefined) return readTextFile('--wif-file', wifFile);
  return askWif ? askHidden('WIF key', `use --wif-file or set ${variable}`) : process.env[variable];
}

async function readPassword(path: string | undefined): Promise<string> {
  // Spaces can be part of a password, so only line ends are dropped.
  if (path !== undefined) return (await readTextFile('--password-file', path)).replace(/[\r\n]+$/, '');
  return (
    process.env[SECRET_VARIABLES.password] ??
    askHidden('Wallet password', `use --password-file or set ${SECRET_VARIABLES.password}`)
  );
}

async function readWallet(path: string): Promise<Wallet> {
  const text = await readTextFile('--wallet', path);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message would quote the file, which may hold a bare key.
    throw new WaystoneError('invalid', 'the file given to --wallet is not JSON, as a NEP-6 wallet is');
  }
}
