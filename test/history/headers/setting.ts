import { onTestFinished } from 'vitest';
import { toHex } from '../../../src/base/bytes.ts';
import { systemClock } from '../../../src/base/clock.ts';
import { decodeHeader } from '../../../src/history/block/header.ts';
import { createHistoryNode } from '../../../src/history/node.ts';
import { writeEreFolder } from '../../../src/testing/history/ere-writer.ts';
import { startMirrorServer } from '../../../src/testing/history/mirror-server.ts';
import { startHeaderServer } from '../../support/header-server.js';
import { tempDir } from '../../support/temp-dir.ts';

export const checkpointAt = ({ header }) => `${header.number}:${toHex(header.hash)}`;

async function owned(starting) {
  const resource = await starting;
  onTestFinished(() => resource.close());
  return resource;
}

/** A logger that keeps what it is told. */
export function recordingLog() {
  const lines = [];
  const method = (level) => (fields, message) => lines.push({ level, message, ...fields });
  return {
    lines,
    debug: method('debug'),
    info: method('info'),
    warn: method('warn'),
    error: method('error'),
  };
}

/** A node with no peers. */
export const nodeWith = (options) =>
  owned(createHistoryNode({ chain: 1337, listen: '127.0.0.1:0', bootnodes: [], ...options }));

export const serveFolder = (folder, settings) => owned(startMirrorServer(folder, settings));

export async function mirrorOf(blocks, settings) {
  const folder = tempDir();
  await writeEreFolder(folder, blocks);
  return serveFolder(folder, settings);
}

export const clientOf = (blocks, settings) =>
  owned(startHeaderServer({ chainId: 1337, headers: blocks.map(({ header }) => header.rlp), ...settings }));

/** The blocks with another miner at `index`, and the later ones linked to it again. */
export function forgedAt(blocks, index) {
  let parent;
  return blocks.map((block, at) => {
    if (at < index) return block;
    const rlp = Buffer.from(block.header.rlp);
    if (parent) decodeHeader(rlp).parentHash.set(parent.hash);
    else decodeHeader(rlp).beneficiary.fill(0xee);
    parent = decodeHeader(rlp);
    return { ...block, header: parent };
  });
}

/** Pauses take no real time: the clock jumps to their end. Timers of 5 s and more fire only at `expire`. */
export function hastyClock() {
  const timeouts = new Set();
  let skippedMs = 0;
  const nowMs = () => skippedMs;
  return {
    ...systemClock,
    nowMs,
    timeouts,
    expire() {
      for (const callback of [...timeouts]) callback();
    },
    after(delayMs, callback) {
      if (delayMs >= 5000) {
        timeouts.add(callback);
        return () => timeouts.delete(callback);
      }
      const dueMs = nowMs() + delayMs;
      return systemClock.after(delayMs > 0 ? 1 : 0, () => {
        skippedMs = Math.max(skippedMs, dueMs);
        callback();
      });
    },
  };
}

export const numbersIn = (store, from) => Array.from(store.headers(from), ({ header }) => header.number);
