import { messageOf } from '../../base/errors.ts';
import { readTextFile } from '../../base/text-file.ts';
import { refusal } from './refusal.ts';

export interface EventOptions {
  /** A signature as Solidity declares it, or with `abi` a name. Only these logs are written, with decoded columns. */
  event?: string | readonly string[];
  /** An ABI, an artifact of Hardhat or Foundry, or the path of a file with either. Without `event`, all its events. */
  abi?: string | object;
}

/** An artifact also holds its contract's code and syntax tree. */
const MAX_ABI_MIB = 16;
const EXAMPLE = 'Transfer(address indexed from, address indexed to, uint256 value)';

export interface Parameter {
  readonly type: string;
  readonly name?: string;
  readonly indexed?: boolean;
  readonly components?: readonly Parameter[];
}

export interface EventType {
  readonly name: string;
  readonly inputs: readonly Parameter[];
}

interface Item extends EventType {
  readonly type: string;
  readonly anonymous?: boolean;
}

export async function chosenEvents({ event = [], abi }: EventOptions): Promise<EventType[]> {
  const { parseAbiItem } = await import('micro-eth-signer/abi.js');
  function parse(text: string): Item {
    try {
      return parseAbiItem(text.replace(/^\s*(event\s+)?/, 'event ').replace(/;\s*$/, '')) as Item;
    } catch (error) {
      const cause = messageOf(error).replace('parseAbi: ', '');
      throw refusal(`${JSON.stringify(text)} is not an event such as "${EXAMPLE}": ${cause}`);
    }
  }
  const declared = (abi === undefined ? [] : await eventsIn(abi)).map(parse);
  function named(name: string): Item[] {
    const found = declared.filter((item) => item.name === name);
    if (found.length > 0) return found;
    if (abi === undefined)
      throw refusal(`give all of ${JSON.stringify(name)}, as in "${EXAMPLE}", or an --abi`);
    throw refusal(
      `the ABI has no event ${JSON.stringify(name)}: it has ${declared.map((item) => item.name).join(', ')}`,
    );
  }

  const asked = [event].flat().flatMap((text) => (text.includes('(') ? parse(text) : named(text.trim())));
  const anonymous = asked.find((item) => item.anonymous);
  if (anonymous) throw refusal(`${anonymous.name} is anonymous, so nothing tells its logs from others`);
  const chosen = asked.length > 0 ? asked : declared.filter((item) => !item.anonymous);
  if (chosen.length === 0) throw refusal('the ABI has only anonymous events');
  const crowded = chosen.find(({ inputs }) => inputs.filter(({ indexed }) => indexed).length > 3);
  if (crowded) throw refusal(`${crowded.name} has more indexed parameters than a log has room for`);
  return [...new Map(chosen.map((item) => [declarationOf(item), item])).values()];
}

async function eventsIn(abi: string | object): Promise<string[]> {
  const name = typeof abi === 'string' ? abi : 'the ABI';
  const json =
    typeof abi === 'string' ? parseJson(await readTextFile(abi, { name, maxMiB: MAX_ABI_MIB }), name) : abi;
  let events: string[];
  try {
    // ethers and viem also take a list of declarations. The parser checks each, so nothing else is checked here.
    const items: (string | Item)[] = Array.isArray(json) ? json : (json as { abi: Item[] }).abi;
    events = items
      .filter((item) => (typeof item === 'string' ? /^\s*event\s/.test(item) : item.type === 'event'))
      .map((item) => (typeof item === 'string' ? item : declarationOf(item)));
  } catch {
    throw refusal(`${name} is neither an ABI, which is a JSON array, nor an artifact with an "abi"`);
  }
  if (events.length > 0) return events;
  throw refusal(`${name} declares no events; for a proxy, give the ABI of the contract behind it`);
}

function parseJson(text: string, path: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw refusal(`${path} is not JSON: ${messageOf(error)}`);
  }
}

export function declarationOf({ name, inputs, anonymous }: Omit<Item, 'type'>): string {
  return `event ${name ?? ''}${listOf(inputs)}${anonymous ? ' anonymous' : ''}`;
}

function listOf(parameters: readonly Parameter[] | undefined): string {
  const declarations = (parameters ?? []).map(({ type, components, indexed, name }) =>
    [type.replace(/^tuple/, () => listOf(components)), indexed && 'indexed', name].filter(Boolean).join(' '),
  );
  return `(${declarations.join(', ')})`;
}
