import { createDecipheriv, type ScryptOptions, scrypt } from 'node:crypto';
import { promisify } from 'node:util';
import { equalBytes, sha256 } from '../../base/bytes.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { addressOf, decodeChecked, PRIVATE_KEY_BYTES, type Signer, signerFrom } from './neo.ts';

/** The parts of a NEP-6 wallet file that hold keys. */
export interface Wallet {
  scrypt: { n: number; r: number; p: number };
  accounts: { address: string; key: string | null; isDefault?: boolean }[];
}

export interface UnlockOptions {
  password: string;
  /** Without it, the wallet's default account, or else its first. */
  address?: string;
}

type Unlocked = { signer: Signer; salt: Uint8Array };

const NEP2_HEAD = Uint8Array.of(0x01, 0x42, 0xe0);
const NEP2_BYTES = 39;
/** Sixteen times what Neo's standard parameters take. */
const MAX_SCRYPT_BYTES = 256 << 20;

const WIF_VERSION = 0x80;
const WIF_COMPRESSED = 0x01;

/** The account of a private key in Wallet Import Format. */
export function signerFromWif(wif: string): Signer {
  const bytes = decodeChecked(wif.trim());
  const isWif = bytes?.[0] === WIF_VERSION && bytes.at(-1) === WIF_COMPRESSED;
  if (isWif && bytes.length === PRIVATE_KEY_BYTES + 2) return signerFrom(bytes.subarray(1, -1));
  const reason = 'the key is mistyped or not a WIF, which is 52 characters starting with K or L';
  throw new WaystoneError('invalid', reason);
}

/** Decrypts one account of a parsed NEP-6 wallet. */
export async function unlockWallet(wallet: Wallet, { password, address }: UnlockOptions): Promise<Signer> {
  let unlocked: Unlocked;
  try {
    if (!Array.isArray(wallet?.accounts)) throw new Error('it has no list of accounts');
    const { n, r, p } = wallet.scrypt ?? {};
    if (![n, r, p].every(Number.isInteger)) throw new Error('its scrypt must have whole numbers n, r and p');
    const account = address
      ? wallet.accounts.find((each) => each.address === address)
      : (wallet.accounts.find((each) => each.isDefault) ?? wallet.accounts[0]);
    if (!account?.key) throw new Error(`it has no key for ${address ?? 'a default account'}`);
    unlocked = await decryptNep2(account.key, password, wallet.scrypt);
  } catch (cause) {
    throw new WaystoneError('invalid', `cannot read the NEP-6 wallet: ${messageOf(cause)}`, { cause });
  }
  // The salt doubles as a checksum of the address.
  const checksum = sha256(sha256(Buffer.from(addressOf(unlocked.signer.publicKey)))).subarray(0, 4);
  if (!equalBytes(checksum, unlocked.salt)) throw new WaystoneError('misuse', 'the wallet password is wrong');
  return unlocked.signer;
}

async function decryptNep2(key: string, password: string, { n, r, p }: Wallet['scrypt']): Promise<Unlocked> {
  const bytes = decodeChecked(key);
  if (bytes?.length !== NEP2_BYTES || !equalBytes(bytes.subarray(0, 3), NEP2_HEAD)) {
    throw new Error('the key is not in NEP-2 form');
  }
  const salt = bytes.subarray(3, 7);
  const derive = promisify<string, Uint8Array, number, ScryptOptions, Buffer>(scrypt);
  const derived = await derive(password.normalize('NFC'), salt, 64, { N: n, r, p, maxmem: MAX_SCRYPT_BYTES });
  const masked = createDecipheriv('aes-256-ecb', derived.subarray(32), null)
    .setAutoPadding(false)
    .update(bytes.subarray(7));
  return { signer: signerFrom(masked.map((byte, at) => byte ^ derived.readUInt8(at))), salt };
}
