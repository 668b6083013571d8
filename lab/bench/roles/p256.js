// What no relay can avoid for a new account's route, done plainly with node:crypto on one thread.
import { createPublicKey, randomBytes, verify } from 'node:crypto';
import { generateSigner } from 'waystone/relay';

const SPKI_HEAD = Buffer.from('3039301306072a8648ce3d020106082a8648ce3d030107032200', 'hex');
const message = randomBytes(400);
let accounts;

const signed = (signer) => ({ publicKey: signer.publicKey, signature: signer.sign(message) });
const importKey = ({ publicKey }) =>
  createPublicKey({ format: 'der', type: 'spki', key: Buffer.concat([SPKI_HEAD, publicKey]) });

function check(key, { signature }) {
  if (!verify('sha256', message, { key, dsaEncoding: 'ieee-p1363' }, signature)) throw new Error('invalid');
}

export function prepare(count) {
  accounts = Array.from({ length: count }, () => signed(generateSigner()));
}

export function verifyAll() {
  const home = signed(generateSigner());
  const homeKey = importKey(home);
  for (const account of accounts) {
    check(importKey(account), account);
    check(homeKey, home);
  }
}
