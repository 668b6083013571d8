import type { Hex } from '../../../base/bytes.ts';
import { WaystoneError } from '../../../base/errors.ts';
import { readTextFile } from '../../../base/text-file.ts';
import { type BeaconNetwork, type Fork, PRESETS, PUBLIC_NETWORKS } from './network.ts';

const FILE = 'the file given to --beacon-config';
/** The order of forks that begin in one epoch. Those with other names come last. */
const FORK_ORDER = ['capella', 'deneb', 'electra', 'fulu', 'gloas'];
const BEFORE_CAPELLA = ['altair', 'bellatrix'];
const WHOLE_NUMBER = { pattern: /^\d+$/, what: 'a whole number' };
const POSITIVE_NUMBER = { pattern: /^[1-9]\d*$/, what: 'a whole number above 0' };
const VERSION = { pattern: /^0x[\da-f]{8}$/, what: '0x and 8 hex digits' };
const ROOT = { pattern: /^0x[\da-f]{64}$/, what: '0x and 64 hex digits' };
const PRESET = { pattern: /^(mainnet|minimal)$/, what: 'mainnet or minimal' };

const refusal = (why: string): WaystoneError => new WaystoneError('misuse', `cannot use ${FILE}: ${why}`);

export function parseBlockRoot(text: string): Hex {
  const root = String(text)
    .trim()
    .toLowerCase()
    .replace(/^(0x)?/, '0x');
  if (ROOT.pattern.test(root)) return root as Hex;
  throw new WaystoneError('misuse', `a beacon checkpoint is a beacon block's root: ${ROOT.what}`);
}

/** What is built in for the chain, with what its config.yaml says in the place of that. */
export async function beaconNetworkOf(chainId: number, configPath?: string): Promise<BeaconNetwork> {
  const builtIn = PUBLIC_NETWORKS[chainId];
  if (configPath !== undefined) return networkFrom(await readConfig(configPath), chainId, builtIn);
  if (builtIn) return builtIn;
  throw new WaystoneError(
    'misuse',
    `--beacon needs the config.yaml of chain ${chainId}: give --beacon-config`,
  );
}

async function readConfig(path: string): Promise<Record<string, unknown>> {
  const { parseDocument } = await import('yaml');
  const text = await readTextFile(path, { name: FILE });
  // The failsafe schema leaves each value as text, so a version keeps its leading zeros.
  const document = parseDocument(text.replace(/\r\n?/g, '\n'), { schema: 'failsafe' });
  // The parser's own message quotes the file, and a file named by mistake may hold a secret.
  const [error] = document.errors;
  if (error) throw refusal(`it is not YAML at line ${error.linePos?.[0].line} (${error.code})`);
  return Object(document.toJS());
}

function networkFrom(
  config: Record<string, unknown>,
  chainId: number,
  builtIn?: BeaconNetwork,
): BeaconNetwork {
  const required = (key: string, { pattern, what }: typeof ROOT): string => {
    const text = String(config[key]).toLowerCase();
    if (pattern.test(text)) return text;
    throw refusal(key in config ? `${key} must be ${what}` : `it has no ${key}`);
  };
  const optional: (...args: Parameters<typeof required>) => string | undefined = (key, form) =>
    key in config ? required(key, form) : undefined;

  const statedId = Number(optional('DEPOSIT_CHAIN_ID', WHOLE_NUMBER) ?? chainId);
  if (builtIn && statedId !== chainId) throw refusal(`it is for chain ${statedId}, and not ${chainId}`);
  const names = Object.keys(config).flatMap((key) => /^(\w+)_FORK_EPOCH$/.exec(key)?.[1] ?? []);
  if (names.length === 0) throw refusal("it names no fork, so it is not a beacon chain's config.yaml");
  if (!builtIn) required('CAPELLA_FORK_EPOCH', WHOLE_NUMBER);

  const forks = new Map<string, Fork>(Object.entries(builtIn?.forks ?? {}));
  for (const name of names.filter((name) => !BEFORE_CAPELLA.includes(name.toLowerCase()))) {
    forks.set(name.toLowerCase(), {
      version: required(`${name}_FORK_VERSION`, VERSION) as Hex,
      epoch: Number(required(`${name}_FORK_EPOCH`, WHOLE_NUMBER)),
    });
  }
  const rank = (name: string): number => [...FORK_ORDER, name].indexOf(name);
  const schedule = [...forks].sort(
    ([a, forkA], [b, forkB]) => forkA.epoch - forkB.epoch || rank(a) - rank(b),
  );
  if (builtIn) return { ...builtIn, forks: Object.fromEntries(schedule) };

  const preset = PRESETS[required('PRESET_BASE', PRESET) as keyof typeof PRESETS];
  const slotSeconds = Number(optional('SECONDS_PER_SLOT', POSITIVE_NUMBER) ?? preset.slotMs / 1000);
  const validatorsRoot = optional('GENESIS_VALIDATORS_ROOT', ROOT) as Hex | undefined;
  return {
    ...preset,
    slotMs: Number(optional('SLOT_DURATION_MS', POSITIVE_NUMBER) ?? slotSeconds * 1000),
    forks: Object.fromEntries(schedule),
    genesis: validatorsRoot && { validatorsRoot, time: Number(required('GENESIS_TIME', WHOLE_NUMBER)) },
  };
}
