import { WaystoneError } from '../../base/errors.ts';

/** Reads of state, which History does not hold. */
const STATE_READS = [
  'eth_call',
  'eth_estimateGas',
  'eth_createAccessList',
  'eth_simulateV1',
  'eth_getBalance',
  'eth_getCode',
  'eth_getStorageAt',
  'eth_getStorageValues',
  'eth_getTransactionCount',
  'eth_getProof',
  'eth_gasPrice',
  'eth_maxPriorityFeePerGas',
  'eth_blobBaseFee',
  'eth_config',
  'net_peerCount',
];

/** What every caller may have the client do. None uses the client's keys or changes its settings. */
export const FORWARDED = [
  ...STATE_READS,
  'eth_sendRawTransaction',
  'eth_sendRawTransactionSync',
  'eth_newBlockFilter',
  'eth_newPendingTransactionFilter',
];

/**
 * By namespace, the methods that only read the chain, and so all that a wildcard can match. A list of dangerous
 * methods would always be behind: `debug` alone can rewind the chain, write files and show the configuration.
 */
const READS_IN = new Map<string, RegExp>([
  ['eth', /^(get(?!FilterChanges)|call|estimate|simulate|chainId$|capabilities$)/],
  [
    'debug',
    /^(trace(?!.*File|Chain)|getRaw|getBadBlocks$|getModifiedAccounts|storageRangeAt$|accountRange$|executionWitness)/,
  ],
  ['trace', /^(block|call|callMany|filter|get|rawTransaction|replay\w+|transaction)$/],
  ['txpool', /^(content|contentFrom|inspect|status)$/],
  ['ots', /^(get|has|search|trace)/],
  ['erigon', /^(get|forks$|blockNumber$)/],
]);

/** Whether a call is known to change nothing, so that it may be sent again. */
export function onlyReads(method: string): boolean {
  const [, namespace = '', rest = ''] = /^([a-z]+)_(\w{1,64})$/.exec(method) ?? [];
  return STATE_READS.includes(method) || (READS_IN.get(namespace)?.test(rest) ?? false);
}

/** One entry of `--forward`: a method's name, or the start of some and a `*`. */
export function parseForwarded(text: string): string {
  const [, namespace, isWildcard] = /^([a-zA-Z0-9]+)_(?:\w+|\w*(\*))$/.exec(text) ?? [];
  if (!namespace) {
    const examples = 'such as txpool_status, or a wildcard, such as trace_*';
    throw new WaystoneError('misuse', `${JSON.stringify(text)} is not a method, ${examples}`);
  }
  if (!isWildcard || READS_IN.has(namespace)) return text;
  const known = [...READS_IN.keys()].join(', ');
  throw new WaystoneError(
    'misuse',
    `${text} could match methods that sign or administer: name each in full. A wildcard works in ${known}`,
  );
}

/** Whether the operator's entries name a method. */
export function forwardedBy(entries: readonly string[]): (method: string) => boolean {
  if (!Array.isArray(entries)) throw new WaystoneError('misuse', 'forward is an array');
  const starts = entries
    .map(parseForwarded)
    .flatMap((entry) => (entry.endsWith('*') ? entry.slice(0, -1) : []));
  const names = new Set(entries.filter((entry) => !entry.endsWith('*')));
  return (method) =>
    names.has(method) || (starts.some((start) => method.startsWith(start)) && onlyReads(method));
}
