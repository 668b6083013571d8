import { type Command, Option } from 'commander';
import type { Signer, Wallet } from '../api/relay.ts';
import { WaystoneError } from '../base/errors.ts';
import { askHidden, readTextFile } from './secrets.ts';
import { dataDirOption, jsonOption } from './shared.ts';

export interface CommonFlags {
  dataDir?: string;
  json?: boolean;
}

export interface NetworkFlags {
  context: string;
  registry: string;
}

export interface KeyFlags {
  wallet?: string;
  address?: string;
  passwordFile?: string;
  wifFile?: string;
  askWif?: boolean;
}

/** Each has a variable of its own, so that one shell cannot make a relay and an account share a key by accident. */
type Role = 'RELAY' | 'ACCOUNT';

const PASSWORD_VARIABLE = 'WAYSTONE_WALLET_PASSWORD';
const wifVariable = (role: Role): string => `WAYSTONE_${role}_WIF`;

export function withCommonOptions(command: Command): Command {
  return command.addOption(dataDirOption()).addOption(jsonOption());
}

export function withNetworkOptions(command: Command): Command {
  const context = new Option('--context <context>', 'the network, as neo:MAGIC:0xHASH');
  const registry = new Option(
    '--registry <file|url>',
    'a JSON array of {"relay_id","endpoint","status"}, or a Neo N3 JSON-RPC node',
  );
  return command
    .addOption(context.env('WAYSTONE_CONTEXT').makeOptionMandatory())
    .addOption(registry.env('WAYSTONE_REGISTRY').makeOptionMandatory());
}

export function withKeyOptions(command: Command, role: Role): Command {
  const wifFile = new Option(
    '--wif-file <file>',
    `use the WIF key in this file (or set ${wifVariable(role)})`,
  );
  return command
    .option('--wallet <file>', 'use an account of this NEP-6 wallet')
    .option('--address <address>', "which of the wallet's accounts (default: its default one)")
    .option('--password-file <file>', `holds the wallet's password (default: ${PASSWORD_VARIABLE}, or ask)`)
    .addOption(wifFile.conflicts('wallet'))
    .addOption(new Option('--ask-wif', 'ask for a WIF key').conflicts(['wallet', 'wifFile']));
}

/** The existing Neo account that the flags or the environment name, if any. */
export async function signerNamedBy(flags: KeyFlags, role: Role): Promise<Signer | undefined> {
  const { signerFromWif, unlockWallet } = await import('../api/relay.ts');
  const { wallet, address, passwordFile } = flags;
  if (wallet !== undefined) {
    return unlockWallet(await readWallet(wallet), { password: await readPassword(passwordFile), address });
  }
  if (address !== undefined || passwordFile !== undefined) {
    throw new WaystoneError('misuse', '--address and --password-file need --wallet');
  }
  const wif = await readWif(flags, wifVariable(role));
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
    process.env[PASSWORD_VARIABLE] ??
    askHidden('Wallet password', `use --password-file or set ${PASSWORD_VARIABLE}`)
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
