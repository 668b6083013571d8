// Every store behind one face. `write(n)` makes the nth record, and `holds(n)` says whether the store still
// honours it. Each loads only its own modules, since a process is started for every kill.
import { hash } from 'node:crypto';
import { internal } from './internal.js';

const ACCOUNTS = 16;
const HOME_RELAY = `0x${'11'.repeat(20)}`;
const FIRST_BUDGET_BYTES = 2_000_000;
const BUDGET_STEP = 0.9;
const HEADERS_PER_WRITE = 4;
const SILENT = { debug() {}, info() {}, warn() {}, error() {} };

const digestOf = (text) => hash('sha256', String(text), 'buffer');
const isEqual = (found, expected) => found !== undefined && expected.equals(found);
const isConflict = (n) => n % 5 === 4;

async function content() {
  const { ContentStore } = await internal('portal/store/content-store');
  const { MAX_DISTANCE, xor } = await internal('kademlia/keyspace');
  /** Later items lie nearer, so that each is within the radius, and pushes older ones out. */
  function itemOf(n) {
    const key = digestOf(n);
    const point = BigInt(`0x${key.toString('hex')}`) >> BigInt(n >> 6);
    return { ref: { key, point }, content: Buffer.alloc(key.readUInt16BE(30) >> 1, key) };
  }
  // Each `start` lowers the budget, which prunes.
  return async (dataDir, start) => {
    const store = await ContentStore.open({
      dataDir,
      chainId: 1,
      nodeId: new Uint8Array(32),
      definition: { protocolId: 0x5000, distance: xor },
      storageBytes: start === undefined ? undefined : Math.round(FIRST_BUDGET_BYTES * BUDGET_STEP ** start),
      log: SILENT,
    });
    return {
      write: (n) => store.put([itemOf(n)]),
      holds(n) {
        const item = itemOf(n);
        if (store.covers(item.ref)) return isEqual(store.get(item.ref), item.content);
        // Only a store that is nearly full has reason to prune.
        return store.radius < MAX_DISTANCE && store.usedBytes > store.budgetBytes / 2;
      },
      close: () => store.close(),
    };
  };
}

async function headers() {
  const { RLP } = await import('@ethereumjs/rlp');
  const { decodeHeader } = await internal('history/block/header');
  const { HeaderStore } = await internal('history/chain/store/header-store');
  function headerOf(number) {
    const root = digestOf(number);
    const [address, bloom, nonce] = [20, 256, 8].map((length) => Buffer.alloc(length));
    return decodeHeader(
      RLP.encode([root, root, address, root, root, root, bloom, 0, number, 0, 0, 0, root, root, nonce]),
    );
  }
  const batchOf = (n) =>
    Array.from({ length: HEADERS_PER_WRITE }, (_, at) => headerOf(n * HEADERS_PER_WRITE + at));
  return async (dataDir) => {
    const store = await HeaderStore.open({ dataDir, chain: { id: 1 }, log: SILENT });
    return {
      write: (n) => store.put(batchOf(n), { trust: 'vouched', isImported: true }),
      holds: (n) => batchOf(n).every((header) => store.numberOfHash(header.hash) === header.number),
      close: () => store.close(),
    };
  };
}

async function nodeState() {
  const { systemRandom } = await internal('base/random');
  const { signEnr } = await internal('discv5/enr');
  const { NodeState } = await internal('portal/store/node-state');
  return async (dataDir) => {
    const state = await NodeState.open(dataDir, 1, systemRandom);
    return {
      write: (n) => state.saveEnr(signEnr(state.privateKey, BigInt(n), {})),
      // There is no record unless it is signed by the key that the directory now has.
      holds: (n) => state.enr?.seq >= BigInt(n),
      close: () => state.close(),
    };
  };
}

function routeOf(n, contents = 'first') {
  const account = `account ${n % ACCOUNTS}`;
  const digest = digestOf(`${n} ${contents}`);
  const document = { account, relay_id: HOME_RELAY, expires_at: 2 ** 40 };
  return { key: digestOf(account), revision: n, digest, bytes: Buffer.alloc(600, digest), document };
}

function honours(floor, n) {
  return floor?.revision > n || (floor?.revision === n && floor.conflicted === isConflict(n));
}

async function routes() {
  const { systemClock: clock } = await internal('base/clock');
  const { openDatabase } = await internal('base/store/disk-database');
  const { RouteStore, routeStoreSpec } = await internal('relay/routes/store');
  return async (dataDir) => {
    const database = await openDatabase(dataDir, routeStoreSpec('test'));
    const store = new RouteStore({ database, clock, relayId: HOME_RELAY, storageBytes: Infinity });
    return {
      async write(n) {
        await store.accept(routeOf(n));
        if (isConflict(n)) await store.accept(routeOf(n, 'second'));
      },
      holds(n) {
        const { key } = routeOf(n);
        const [floor, held] = [store.floor(key), store.held(key)];
        if (!honours(floor, n)) return false;
        return floor.conflicted ? !held : isEqual(held?.bytes, routeOf(floor.revision).bytes);
      },
      close: () => database.close(),
    };
  };
}

async function clientRevisions() {
  const { openDatabase } = await internal('base/store/disk-database');
  const { Ledger, ledgerSpec } = await internal('relay/client/ledger');
  const unlessConflict = (error) => (error.code === 'conflict' ? undefined : Promise.reject(error));
  return async (dataDir) => {
    const database = await openDatabase(dataDir, ledgerSpec('test'));
    const [ledger, accounts] = [new Ledger(database), database.table('accounts')];
    return {
      async write(n) {
        await ledger.reserve(routeOf(n).document.account, n);
        await ledger.accept(routeOf(n)).catch(unlessConflict);
        if (isConflict(n)) await ledger.accept(routeOf(n, 'second')).catch(unlessConflict);
      },
      // From the table, as the ledger cannot be asked without taking a revision.
      holds(n) {
        const { signed, floor } = JSON.parse(accounts.get(Buffer.from(routeOf(n).document.account)) ?? '{}');
        return signed >= n && honours(floor, n);
      },
      close: () => database.close(),
    };
  };
}

/** Each resolves with a function that opens the store. */
export const STORES = {
  content,
  headers,
  'node state': nodeState,
  routes,
  "route client's revisions": clientRevisions,
};
