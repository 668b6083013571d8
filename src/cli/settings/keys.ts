import { createInterface } from 'node:readline/promises';
import { Writable } from 'node:stream';
import { WaystoneError } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import type { Signer } from '../../relay/objects/neo.ts';
import type { Wallet } from '../../relay/objects/wallet.ts';
import { SECRET_VARIABLES } from './definition.ts';

export interface KeyFlags {
  wallet?: string;
  address?: string;
  passwordFile?: string;
  wifFile?: string;
  askWif?: boolean;
}

export const ASK_WIF_OPTION = { '--ask-wif': 'ask for a WIF key' };

/** Errors name the flag and never its value, which by mistake may be the secret itself. */
export function readFileGivenTo(flag: string, path: string): Promise<string> {
  return readTextFile(path, { name: `the file given to ${flag}` });
}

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
  if (wifFile !== undefined) return readFileGivenTo('--wif-file', wifFile);
  return askWif ? askHidden('WIF key', `use --wif-file or set ${variable}`) : process.env[variable];
}

async function readPassword(path: string | undefined): Promise<string> {
  // Spaces can be part of a password, so only line ends are dropped.
  if (path !== undefined) return (await readFileGivenTo('--password-file', path)).replace(/[\r\n]+$/, '');
  return (
    process.env[SECRET_VARIABLES.password] ??
    askHidden('Wallet password', `use --password-file or set ${SECRET_VARIABLES.password}`)
  );
}

async function readWallet(path: string): Promise<Wallet> {
  const text = await readFileGivenTo('--wallet', path);
  try {
    return JSON.parse(text);
  } catch {
    // The parser's message would quote the file, which may hold a bare key.
    throw new WaystoneError('invalid', 'the file given to --wallet is not JSON, as a NEP-6 wallet is');
  }
}

/** Reads a line from the terminal without showing it. `otherwise` says what to do where there is no terminal. */
async function askHidden(question: string, otherwise: string): Promise<string> {
  if (!process.stdin.isTTY) throw new WaystoneError('misuse', `there is no terminal to ask on: ${otherwise}`);
  const nowhere = new Writable({ write: (_chunk, _encoding, done) => done() });
  const terminal = createInterface({ input: process.stdin, output: nowhere, terminal: true, historySize: 0 });
  // Ctrl-C and Ctrl-D both close it.
  const closed = new AbortController();
  terminal.on('close', () => closed.abort());
  process.stderr.write(`${question}: `);
  try {
    return await terminal.question('', { signal: closed.signal });
  } finally {
    terminal.close();
    process.stderr.write('\n');
  }
}
