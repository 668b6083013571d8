import { byId } from './dom.js';
import { counted, size } from './format.js';

const BLOCK_HASH = /^(?:0x)?([\da-f]{64})$/i;
const BLOCK_NUMBER = /^(\d{1,3}([,_ ]\d{3})+|\d+|0x[\da-f]+)$/i;
const PARTS = { body: 'Body', receipts: 'Receipts' };

function blockIn(text) {
  const [, digits] = BLOCK_HASH.exec(text) ?? [];
  if (digits) return { blockHash: `0x${digits.toLowerCase()}` };
  const blockNumber = BLOCK_NUMBER.test(text) ? Number(text.replace(/[,_ ]/g, '')) : Number.NaN;
  return Number.isSafeInteger(blockNumber) ? { blockNumber } : undefined;
}

/**
 * What each kind of node looks up. `parameters` reads the form, and gives undefined where `advice` applies.
 * `subject` names what was asked for, and `describe` what was found.
 */
export const QUERIES = {
  portal: {
    label: 'Block number or hash',
    example: () => '15537393',
    parameters(text) {
      const block = blockIn(text);
      return block && { ...block, kind: byId('part').value };
    },
    advice: 'Give a whole number, in decimal or in 0x hex, or a hash of 64 hex digits.',
    subject: ({ kind, blockNumber, blockHash }) => `${PARTS[kind]} of block ${blockNumber ?? blockHash}`,
    describe: ({ contentBytes, steps }) =>
      `${size(contentBytes)}, ${steps.length > 0 ? 'checked against its header' : "from this node's own store"}.`,
  },
  relay: {
    label: 'Account',
    example: ({ context }) => `neo:${context.split(':')[1]}:N…`,
    parameters: (account) => ({ account }),
    subject: ({ account }) => `Route of ${account}`,
    describe: ({ route, replicas }) =>
      `Revision ${route.revision}, from ${counted(replicas, 'replica')}. Its home is relay ${route.relay_id}.`,
  },
};
