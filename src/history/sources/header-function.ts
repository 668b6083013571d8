import { type Abortable, untilAborted } from '../../base/async/abort.ts';
import { messageOf, WaystoneError } from '../../base/errors.ts';
import { loadKeccak } from '../../base/keccak.ts';
import { decodeHeaderOf, type TrustedSource } from './source.ts';

/** Returns a header's RLP, or undefined if it has none. It must return only final headers. */
export type HeaderFunction = (
  blockNumber: number,
  options: Abortable,
) => Uint8Array | undefined | Promise<Uint8Array | undefined>;

export function functionHeaderSource(headerOf: HeaderFunction): TrustedSource {
  return {
    async headerAt(blockNumber, { signal } = {}) {
      await loadKeccak();
      try {
        const rlp = await untilAborted(Promise.resolve(headerOf(blockNumber, { signal })), signal);
        if (!rlp) return undefined;
        if (!(rlp instanceof Uint8Array))
          throw new WaystoneError('misuse', 'it must return RLP as a Uint8Array');
        // A copy, so that the caller cannot change the header once it has been hashed.
        return { header: decodeHeaderOf(blockNumber, Buffer.from(rlp)), final: true };
      } catch (cause) {
        signal?.throwIfAborted();
        const message = `the header function failed for block ${blockNumber}: ${messageOf(cause)}`;
        throw new WaystoneError('unverifiable', message, { cause });
      }
    },
  };
}
