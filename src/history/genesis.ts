import { messageOf, WaystoneError } from '../base/errors.ts';
import { readTextFile } from '../base/text-file.ts';
import { type BlobFork, CANCUN_BLOBS, type Chain, PRAGUE_BLOBS, resolveChain } from './chains.ts';

export interface ChainChoice {
  /** `mainnet` (the default), `sepolia`, `hoodi` or a chain id. */
  chain?: string | number;
  /** A chain's genesis.json, as a path or parsed. It gives the chain id and the blob schedule. */
  genesis?: string | object;
}

type BlobParameters = Pick<BlobFork, 'targetBlobs' | 'maxBlobs' | 'updateFraction'>;

/** Older genesis files leave these out. */
const DEFAULT_PARAMETERS: Record<string, BlobParameters> = { cancun: CANCUN_BLOBS, prague: PRAGUE_BLOBS };
/** In their order, which settles ties. A fork of another name counts as later than these. */
const FORKS = ['cancun', 'prague', 'osaka', 'bpo1', 'bpo2', 'bpo3', 'bpo4', 'bpo5'];

export async function chainFrom({ chain: named, genesis }: ChainChoice): Promise<Chain> {
  if (genesis === undefined) return resolveChain(named ?? 'mainnet');
  const name = typeof genesis === 'string' ? `the genesis file ${genesis}` : 'the genesis';
  // A rollup's genesis file carries its state.
  const text = typeof genesis === 'string' ? await readTextFile(genesis, { name, maxMiB: 256 }) : undefined;
  let chain: Chain;
  try {
    chain = chainOfGenesis(text === undefined ? genesis : parseJson(text));
  } catch (cause) {
    throw new WaystoneError('misuse', `cannot use ${name}: ${messageOf(cause)}`, { cause });
  }
  const expected = named === undefined ? chain : resolveChain(named);
  if (expected.id === chain.id) return chain;
  throw new WaystoneError('misuse', `${name} is of ${chain.name}, and the chain is set to ${expected.name}`);
}

/** From an entry of a genesis file's `blobSchedule`, which is also what `eth_config` gives. */
export function blobParametersFrom(entry: unknown): BlobParameters | undefined {
  const { target, max, basefeeupdatefraction } = withLowerCaseKeys(entry);
  const [targetBlobs, maxBlobs, updateFraction] = [target, max, basefeeupdatefraction].map(wholeNumber);
  if (targetBlobs === undefined || maxBlobs === undefined || !updateFraction) return undefined;
  return targetBlobs <= maxBlobs ? { targetBlobs, maxBlobs, updateFraction } : undefined;
}

function parseJson(text: string): unknown {
  if (text.trim() === '') throw new Error('it is empty');
  try {
    return JSON.parse(text);
  } catch (error) {
    // The parser's own message quotes the file, and a file named by mistake may hold a secret.
    const position = /position (\d+)/.exec(messageOf(error))?.[1];
    const line = position && ` at line ${text.slice(0, Number(position)).split('\n').length}`;
    throw new Error(`it is not JSON${line ?? ''}: look for comments, trailing commas and curly quotes`);
  }
}

function chainOfGenesis(genesis: unknown): Chain {
  const config = withLowerCaseKeys(Object(genesis).config);
  const id = wholeNumber(config.chainid);
  if (id === undefined) {
    throw new Error('it has no config.chainId: give the genesis.json that go-ethereum, Besu and Reth read');
  }
  const { name, genesisHash } = resolveChain(id);
  return { id, name, genesisHash, blobSchedule: blobScheduleIn(config) };
}

function blobScheduleIn(config: Record<string, unknown>): BlobFork[] {
  const entries = withLowerCaseKeys(config.blobschedule);
  const forks = [...new Set([...FORKS, ...Object.keys(entries)])]
    .filter((name) => config[`${name}time`] != null)
    .map((name) => {
      const fromTimestamp = wholeNumber(config[`${name}time`]);
      if (fromTimestamp === undefined) throw new Error(`config.${name}Time is not a timestamp`);
      return { name, fromTimestamp };
    })
    .sort((a, b) => a.fromTimestamp - b.fromTimestamp);

  const osakaTime = forks.find(({ name }) => name === 'osaka')?.fromTimestamp ?? Infinity;
  let parameters: BlobParameters | undefined;
  return forks.map(({ name, fromTimestamp }) => {
    // Osaka needs no entry, as it keeps the parameters of the fork before it.
    const unstated = name === 'osaka' ? parameters : DEFAULT_PARAMETERS[name];
    parameters = entries[name] == null ? unstated : blobParametersFrom(entries[name]);
    if (!parameters) {
      throw new Error(`config.blobSchedule.${name} needs a target, a max and a baseFeeUpdateFraction`);
    }
    return { fromTimestamp, ...parameters, hasReservePrice: fromTimestamp >= osakaTime };
  });
}

/** Besu reads keys in any case, so files written for it may have them so. */
function withLowerCaseKeys(value: unknown): Record<string, unknown> {
  return Object.fromEntries(Object.entries(Object(value)).map(([key, item]) => [key.toLowerCase(), item]));
}

function wholeNumber(value: unknown): number | undefined {
  const number = typeof value === 'string' && /^(\d+|0x[0-9a-f]+)$/i.test(value) ? Number(value) : value;
  return Number.isSafeInteger(number) && (number as number) >= 0 ? (number as number) : undefined;
}
