// A processor with no archive of Subsquid's, which keeps its place in memory.
const { EvmBatchProcessor } = require('@subsquid/evm-processor');
const { RpcClient } = require('@subsquid/rpc-client');

const places = [];
let refusals = 0;
let head = { height: -1, hash: '0x' };

const { call } = RpcClient.prototype;
RpcClient.prototype.call = function counting(...args) {
  return call.apply(this, args).catch((error) => {
    refusals++;
    throw error;
  });
};

const database = {
  connect: async () => head,
  async transact({ nextHead }, write) {
    await write();
    head = nextHead;
  },
};

new EvmBatchProcessor()
  .setRpcEndpoint({ url: process.env.GATEWAY, requestTimeout: 120_000 })
  .setFinalityConfirmation(0)
  .setBlockRange({ from: 1, to: Number(process.env.LAST) })
  .setFields({ log: { data: true, transactionHash: true } })
  .addLog({})
  .run(database, async ({ blocks }) => {
    for (const { block, transactionHash, logIndex, data } of blocks.flatMap(({ logs }) => logs)) {
      places.push([block.hash, transactionHash, logIndex, BigInt(data)].join());
    }
    if (blocks.at(-1).header.height < Number(process.env.LAST)) return;
    await new Promise((resolve) =>
      process.stdout.write(`${JSON.stringify({ places, refusals })}\n`, resolve),
    );
  });
