/** A contender for `compare`: one of a pair fetches `count` copies of the block's receipts from the other, in turn. */
export function fetching(pair, block, count, options) {
  let fetches;
  return {
    processes: [pair.reader, pair.holder],
    units: (count * block.receipts.length) / 1e6,
    async prepare() {
      fetches = await pair.stock(block, count, options);
      await pair.introduce();
    },
    async run() {
      // While it is busy with a large value, Nimbus may miss a pong and forget its only peer.
      for (const fetchOne of fetches) await fetchOne().catch(() => pair.introduce().then(fetchOne));
    },
  };
}
