import { fork } from 'node:child_process';
import { on, once } from 'node:events';
import { constants } from 'node:fs';
import { access, mkdtemp, rm, stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import type { Editor } from '../file/editor.ts';
import type { Label } from '../file/label.ts';

export type LmdbMessage =
  | { kind: 'ready' | 'end' }
  | { kind: 'opened'; label: Pick<Label, 'format' | 'network'> | undefined; users: number[] }
  | { kind: 'records'; table: string; records: [key: string, value: Uint8Array][] }
  | { kind: 'damaged'; reason: string };

/** One state of a store of release 0.1, which kept each in an LMDB file. */
export interface LmdbStore {
  /** Undefined if the file is too damaged to say, or if a kill came before its first write. */
  readonly label: Label | undefined;
  /** The ids of the processes that have it open. */
  readonly users: readonly number[];
  /** Ends early at damage. */
  copyTo(editor: Editor, signal?: AbortSignal): Promise<void>;
  /** Why the file could not be read to its end, if it could not. */
  damage?: string;
}

// A process needs JavaScript, so this names the build even when the sources are run.
const READER = new URL('../../../../dist/base/store/released/lmdb-process.js', import.meta.url);
const DEATHS_BY_DAMAGE = ['SIGSEGV', 'SIGBUS', 'SIGABRT', 'SIGFPE'];
/** That release did not say so in its labels. */
const IRREPLACEABLE: Record<string, string[]> = { 'routes.mdb': ['floors'], 'revisions.mdb': ['accounts'] };

export function irreplaceableIn(path: string): readonly string[] {
  return IRREPLACEABLE[basename(path)] ?? [];
}

/** The file is not changed. Throws if it cannot be read for any other reason than its own damage. */
export async function readingLmdb<T>(path: string, use: (store: LmdbStore) => Promise<T>): Promise<T> {
  await access(path, constants.R_OK);
  const trialDir = await mkdtemp(join(tmpdir(), 'waystone-'));
  const child = fork(READER, [path, join(trialDir, 'trial.mdb')], {
    execArgv: [],
    serialization: 'advanced',
    stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
  });
  const messages = on(child, 'message', { close: ['close'] });
  const ended = once(child, 'close').catch(() => []);
  const failure = (): Error =>
    new Error(`the process that reads ${basename(path)} ended (${child.signalCode ?? child.exitCode})`);

  async function next(): Promise<LmdbMessage> {
    const { value, done } = await messages.next();
    if (!done) {
      // A process that has died meanwhile is noticed by the next call.
      child.send('next', () => {});
      return value[0];
    }
    if (!DEATHS_BY_DAMAGE.includes(child.signalCode ?? '')) throw failure();
    return { kind: 'damaged', reason: `reading it ended in ${child.signalCode}` };
  }

  async function copyTo(editor: Editor, signal?: AbortSignal): Promise<void> {
    while (store.damage === undefined) {
      signal?.throwIfAborted();
      const message = await next();
      if (message.kind === 'damaged') store.damage = message.reason;
      if (message.kind !== 'records') return;
      for (const [key, value] of message.records)
        editor.set(message.table, Buffer.from(key, 'latin1'), value);
    }
  }

  let store: LmdbStore;
  try {
    if ((await next()).kind !== 'ready') throw failure();
    const first =
      (await stat(path)).size > 0 ? await next() : ({ kind: 'damaged', reason: 'it is empty' } as const);
    const { label, users = [] } = first.kind === 'opened' ? first : {};
    store = { label: label && { ...label, irreplaceable: irreplaceableIn(path) }, users, copyTo };
    if (first.kind === 'damaged') store.damage = first.reason;
    return await use(store);
  } finally {
    child.kill('SIGKILL');
    await ended;
    await rm(trialDir, { recursive: true, force: true });
  }
}
