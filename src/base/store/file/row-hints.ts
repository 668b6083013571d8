// A read by key takes a page of the index and then a page of rows, and in a large store neither is in SQLite's cache.
// This spares the first. It remembers the row ids of the last million records that were written or found, by a hash
// of their file and key, in 8 MB for the whole process. An id is only a guess: the row's key must be compared.

const BUCKETS = 2 ** 18;
/** Four pairs of a hash and an id, newest first. */
const BUCKET_WORDS = 8;

/** The system gives it memory only as its pages are written to. */
const words = new Uint32Array(BUCKETS * BUCKET_WORDS);

/** 0 if there is no hint. */
export function hintedRow(hash: number): number {
  const at = placeFor(hash);
  return words[at] === hash ? (words[at + 1] as number) : 0;
}

/** An id of 0 takes the hint back. */
export function hintRow(hash: number, id: number): void {
  if (hintedRow(hash) === id) return;
  const first = bucketFor(hash);
  words.copyWithin(first + 2, first, placeFor(hash));
  words[first] = hash;
  words[first + 1] = id;
}

function bucketFor(hash: number): number {
  return (hash & (BUCKETS - 1)) * BUCKET_WORDS;
}

/** The pair with this hash, or else the oldest in its bucket. */
function placeFor(hash: number): number {
  let at = bucketFor(hash);
  const last = at + BUCKET_WORDS - 2;
  while (at < last && words[at] !== hash) at += 2;
  return at;
}
