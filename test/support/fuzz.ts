import { RLP } from '@ethereumjs/rlp';
import fc from 'fast-check';
import { hasCode } from '../../src/base/errors.ts';

export const USUAL_RUNS = 100;

/** For a property that needs more runs than usual, or can afford fewer. It grows with FUZZ_RUNS. */
export const runs = (count) => ({
  numRuns: Math.ceil((count * fc.readConfigureGlobal().numRuns) / USUAL_RUNS),
});

/** Undefined if `read` refuses with one of the codes. Any other error fails the test. */
export function unlessRefused(read, codes = ['invalid']) {
  try {
    return read();
  } catch (error) {
    if (!hasCode(error, ...codes)) throw error;
  }
}

/** Where lengths, tags and varints change their meaning. */
const EDGES = [0, 1, 0x37, 0x38, 0x7f, 0x80, 0x81, 0xb7, 0xb8, 0xbf, 0xc0, 0xf7, 0xf8, 0xff];
const byte = fc.oneof(fc.constantFrom(...EDGES), fc.nat(255));
const place = fc.oneof(fc.nat(24), fc.noBias(fc.nat()));
const few = (arbitrary) => fc.array(arbitrary, { minLength: 1, maxLength: 3 });

/** Valid bytes, in which runs have been replaced, inserted, removed or repeated, or the end cut off. */
export function damaged(valid, insertions = fc.array(byte, { maxLength: 5 })) {
  const edit = fc.oneof(
    { weight: 3, arbitrary: byte.map((value) => (rest) => [[value], rest.subarray(1)]) },
    {
      weight: 3,
      arbitrary: fc.tuple(insertions, fc.nat(4)).map(([added, removed]) => (rest) => [
        added,
        rest.subarray(removed),
      ]),
    },
    fc.nat(40).map((length) => (rest) => [rest.subarray(0, length), rest]),
    fc.constant(() => []),
  );
  return fc.tuple(valid, few(fc.tuple(place, edit))).map(([original, edits]) =>
    edits.reduce((bytes, [position, apply]) => {
      const at = position % (bytes.length + 1);
      return Buffer.concat([
        bytes.subarray(0, at),
        ...apply(bytes.subarray(at)).map((part) => Buffer.from(part)),
      ]);
    }, Buffer.from(original)),
  );
}

const field = fc.oneof(
  fc.constantFrom(0, 1, 2, 4, 8, 9, 16, 20, 32, 33, 64).chain((length) =>
    fc.oneof(
      fc.uint8Array({ minLength: length, maxLength: length }),
      byte.map((value) => new Uint8Array(length).fill(value)),
    ),
  ),
  fc.constantFrom([], [[]], [Uint8Array.of(1)]),
);

/** Well-formed RLP, in which items at any depth have been replaced, inserted or removed. */
export function reshaped(valid) {
  const anywhere = fc.noBias(fc.nat());
  const edit = fc.tuple(anywhere, anywhere, fc.nat(1), fc.array(field, { maxLength: 1 }));
  const listsIn = (item) => (Array.isArray(item) ? [item, ...item.flatMap(listsIn)] : []);
  return fc.tuple(valid, few(edit)).map(([original, edits]) => {
    const root = RLP.decode(original);
    for (const [which, at, removed, added] of edits) {
      const lists = listsIn(root);
      const list = lists[which % lists.length];
      list.splice(at % (list.length + 1), removed, ...structuredClone(added));
    }
    return Buffer.from(RLP.encode(root));
  });
}

export const damagedRlp = (valid) => fc.oneof(damaged(valid), reshaped(valid));
