import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { fromHex, toHex } from '../../base/bytes.ts';
import { WaystoneError } from '../../base/errors.ts';
import { formatSize } from '../../base/quantities.ts';
import { defineCommand, interruption } from '../command.ts';
import { print, table } from '../output/print.ts';
import { GENERAL } from '../settings/catalog.ts';

interface Finding {
  result: { kind: string };
  /** The same for people. */
  fields: object;
}

/** Twice the largest descriptor. Only an archive is longer. */
const MAX_TEXT_BYTES = 128 * 1024;
/** The version entry that opens every era1 and ere file. */
const ARCHIVE_START = Buffer.from('e2\0\0\0\0\0\0');
const KINDS = 'an ENR, a content key, a descriptor, a route, or an era1 or ere archive';

export const inspect = defineCommand({
  name: 'inspect',
  about: 'decode and check a value or a file, offline',
  argument: ['<value|file>', KINDS],
  settings: { context: GENERAL.context },
  examples: [
    'inspect 0x00f114ed0000000000',
    'inspect mainnet-00000-5ec1ffb8.era1',
    'inspect route.json --context neo:MAGIC:0xHASH',
  ],
  async run(flags, { args: [given] }) {
    const { result, fields } = await (inspectText(given, flags.context) ?? inspectFile(given, flags.context));
    print(flags, result, table({ kind: result.kind, ...fields }));
  },
});

/** Undefined if the text looks like no value that we know. */
function inspectText(untrimmed: string, context: string | undefined): Promise<Finding> | undefined {
  const text = untrimmed.trim();
  if (text.startsWith('enr:')) return inspectRecord(text);
  if (/^(0x[0-9a-f]+|[0-9a-f]{18})$/i.test(text)) return inspectKey(text);
  return text.startsWith('{') ? inspectObject(text, context) : undefined;
}

async function inspectFile(path: string, context: string | undefined): Promise<Finding> {
  const start = await buffer(createReadStream(path, { end: MAX_TEXT_BYTES })).catch(
    ({ code }: NodeJS.ErrnoException) => {
      // Not quoted, as it may be a key that was pasted by mistake.
      const why = code === 'ENOENT' ? 'there is no such file' : `that file cannot be read (${code})`;
      throw new WaystoneError('misuse', `${why}: give ${KINDS}`);
    },
  );
  if (start.subarray(0, ARCHIVE_START.length).equals(ARCHIVE_START)) return inspectBlocks(path);
  const finding = start.length <= MAX_TEXT_BYTES && inspectText(start.toString(), context);
  if (finding) return finding;
  throw new WaystoneError('invalid', `${path} is not ${KINDS}; text must be saved as UTF-8`);
}

async function inspectRecord(text: string): Promise<Finding> {
  const report = await (await import('../../portal/inspect.ts')).inspectEnr(text);
  const { nodeId, seq, udp4, udp6, portal } = report;
  const versions =
    portal && `chain ${portal.chainId}, wire versions ${portal.minVersion} to ${portal.maxVersion}`;
  const keys = Object.keys(report.fields).join(' ');
  return {
    result: { kind: 'enr', ...report },
    fields: { id: nodeId, seq, udp4, udp6, portal: versions ?? 'no', keys, verified: 'signature' },
  };
}

async function inspectKey(text: string): Promise<Finding> {
  const { historyContentId, parseContentKey } = await import('../../history/content-key.ts');
  const key = fromHex(text);
  const { kind: content, blockNumber } = parseContentKey(key);
  const contentId = toHex(historyContentId(key));
  const result = { kind: 'content key', content, blockNumber, contentId };
  return { result, fields: { content, block: blockNumber, id: contentId } };
}

async function inspectObject(text: string, context: string | undefined): Promise<Finding> {
  const { inspectRelayObject } = await import('../../relay/objects/inspect.ts');
  const result = inspectRelayObject(Buffer.from(text), context);
  const { document, key, verified, unchecked } = result;
  const members = Object.entries(document).flatMap(([name, value]) =>
    // The document must not supply the lines that judge it.
    /^(\$type|kind|key|verified|unchecked|.*_signature)$/.test(name) || !/^\w+$/.test(name)
      ? []
      : [[name, memberText(name, value)]],
  );
  const why = context === undefined ? 'give --context' : "that needs the relay's descriptor";
  const fields = {
    ...Object.fromEntries(members),
    key,
    verified: verified.join(', ') || 'nothing',
    unchecked: unchecked.length > 0 ? `${unchecked.join(', ')} (${why})` : undefined,
  };
  return { result, fields };
}

function memberText(name: string, value: unknown): string {
  if (typeof value === 'string') return value;
  const time = new Date(name.endsWith('_at') && typeof value === 'number' ? value * 1000 : Number.NaN);
  if (Number.isNaN(time.getTime())) return JSON.stringify(value);
  return time.toISOString() + (name === 'expires_at' && time <= new Date() ? ' (expired)' : '');
}

async function inspectBlocks(path: string): Promise<Finding> {
  const { inspectArchive } = await import('../../history/archive/inspect.ts');
  const report = await inspectArchive(path, { signal: interruption() });
  const { first, last, lastHash, hasReceipts, contentBytes } = report;
  const fields = {
    blocks: `${first} to ${last}`,
    content: `${formatSize(contentBytes)} of ${hasReceipts ? 'bodies and receipts' : 'bodies'}`,
    'last hash': lastHash,
    verified: 'against itself: compare the last hash with a source that you trust',
  };
  return { result: { kind: 'archive', ...report }, fields };
}
