import { toHex } from 'viem';
import { callOf, exchange } from '../../../test/net/rpc-port.ts';

/** Every call that names this block, one of its transactions by place, or one of its ommers. */
export function callsAbout({ number, hash, transactions, uncles }) {
  // One place past the end too.
  const placesIn = ({ length }) => Array.from({ length: length + 1 }, (_, place) => toHex(place));
  const eitherWay = (callsBy) => [...callsBy('Number', number), ...callsBy('Hash', hash)];
  return [
    ...eitherWay((by, id) => [
      [`eth_getBlockBy${by}`, id, false],
      [`eth_getBlockBy${by}`, id, true],
      [`eth_getHeaderBy${by}`, id],
      [`eth_getBlockTransactionCountBy${by}`, id],
      [`eth_getUncleCountByBlock${by}`, id],
      ...['eth_getBlockReceipts', 'debug_getRawHeader', 'debug_getRawBlock', 'debug_getRawReceipts'].map(
        (method) => [method, id],
      ),
      ...placesIn(transactions).map((place) => [`eth_getTransactionByBlock${by}AndIndex`, id, place]),
      ...placesIn(transactions).map((place) => [`eth_getRawTransactionByBlock${by}AndIndex`, id, place]),
      ...placesIn(uncles).map((place) => [`eth_getUncleByBlock${by}AndIndex`, id, place]),
    ]),
    ['eth_getLogs', { blockHash: hash }],
    ['eth_getLogs', { fromBlock: number, toBlock: number }],
  ];
}

export const callsAboutTransaction = (hash) =>
  [
    'eth_getTransactionByHash',
    'eth_getTransactionReceipt',
    'eth_getRawTransactionByHash',
    'debug_getRawTransaction',
  ].map((method) => [method, hash]);

const BATCH = 200;

/** Each call's result. An error counts by its code, since the words are each program's own. */
export async function outcomesOf(url, calls) {
  const outcomes = [];
  for (let at = 0; at < calls.length; at += BATCH) {
    const answers = await exchange(
      url,
      calls.slice(at, at + BATCH).map((call, id) => callOf(id, ...call)),
    );
    outcomes.push(...answers.map(({ result, error }) => (error ? `error ${error.code}` : result)));
  }
  return outcomes;
}

/** One line for each field in which the two answers differ. */
function differencesOf(ours, theirs, path) {
  const areObjects = [ours, theirs].every((value) => typeof value === 'object' && value !== null);
  if (areObjects && Array.isArray(ours) === Array.isArray(theirs)) {
    const names = new Set([...Object.keys(ours), ...Object.keys(theirs)]);
    return [...names].flatMap((name) => differencesOf(ours[name], theirs[name], `${path}.${name}`));
  }
  const show = (value) => String(JSON.stringify(value)).slice(0, 70);
  return ours === theirs ? [] : [`${path}: ours ${show(ours)}, go-ethereum's ${show(theirs)}`];
}

/** `geth` is its URL, or the outcomes that it gave earlier. */
export async function differencesIn(calls, gateway, geth) {
  const [ours, theirs] = await Promise.all([
    outcomesOf(gateway, calls),
    Array.isArray(geth) ? geth : outcomesOf(geth, calls),
  ]);
  return calls.flatMap(([method, ...params], at) =>
    differencesOf(ours[at], theirs[at], `${method}(${JSON.stringify(params).slice(1, -1)})`),
  );
}
