import { loadKeccak } from '../../../dist/base/keccak.js';
import { decodeHeader } from '../../../dist/history/block/header.js';
import { verifyContent } from '../../../dist/history/block/verify.js';

await loadKeccak();

export function verify(block, kind, count) {
  const header = decodeHeader(block.header);
  for (let done = 0; done < count; done++) verifyContent(kind, header, block[kind]);
}
