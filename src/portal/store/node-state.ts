import { join } from 'node:path';
import { equalBytes } from '../../base/bytes.ts';
import { loadKeccak } from '../../base/keccak.ts';
import type { Random } from '../../base/random.ts';
import { encodeRlp, RlpReader } from '../../base/rlp.ts';
import type { Logger } from '../../base/runtime.ts';
import type { Database, Table } from '../../base/store/database.ts';
import { openDatabase } from '../../base/store/disk-database.ts';
import { loadKeyFile } from '../../base/store/key-file.ts';
import type { Contact } from '../../discv5/contact.ts';
import { decodeEnr, type Enr } from '../../discv5/enr.ts';
import { generatePrivateKey, nodeIdOf } from '../../discv5/identity.ts';
import type { RoutingTable } from '../../kademlia/table.ts';

interface Identity {
  privateKey: Uint8Array;
  nodeId: Uint8Array;
}

const FORMAT = 1;
const OWN_RECORD = Buffer.from('enr');
const SAVED_PEERS = 32;

/** What a node remembers between runs, apart from content: its key, its record and some peers. */
export class NodeState {
  readonly privateKey: Uint8Array;
  readonly nodeId: Uint8Array;
  readonly #database: Database;
  readonly #records: Table;

  private constructor(database: Database, { privateKey, nodeId }: Identity) {
    this.privateKey = privateKey;
    this.nodeId = nodeId;
    this.#database = database;
    this.#records = database.table('records');
  }

  static async open(
    dataDir: string | undefined,
    chainId: number,
    random: Random,
    log?: Logger,
  ): Promise<NodeState> {
    await loadKeccak();
    const generate = (): Uint8Array => generatePrivateKey(random);
    const identify = (privateKey: Uint8Array): Identity => ({ privateKey, nodeId: nodeIdOf(privateKey) });
    const identity =
      dataDir === undefined
        ? identify(generate())
        : await loadKeyFile(join(dataDir, 'node.key'), generate, identify);
    const spec = { name: 'node', format: FORMAT, network: `chain ${chainId}` };
    return new NodeState(await openDatabase(dataDir, spec, log), identity);
  }

  get enr(): Enr | undefined {
    const bytes = this.#records.get(OWN_RECORD);
    const enr = bytes && decodeEnr(bytes);
    return enr && equalBytes(enr.nodeId, this.nodeId) ? enr : undefined;
  }

  saveEnr(enr: Enr): Promise<void> {
    return this.#database.write(() => this.#records.put(OWN_RECORD, enr.bytes));
  }

  peers(network: string): Enr[] {
    const list = this.#records.get(peersKey(network));
    return list ? RlpReader.open(list).each((records) => decodeEnr(records.string())) : [];
  }

  /** Saves the longest-standing live peers. A node that is cut off keeps the list that it had. */
  async savePeers(network: string, table: RoutingTable<Contact>): Promise<void> {
    const peers = table.live().slice(0, SAVED_PEERS);
    const list = encodeRlp(peers.map(({ enr }) => enr.bytes));
    const saved = this.#records.get(peersKey(network));
    if (peers.length === 0 || (saved && equalBytes(saved, list))) return;
    await this.#database.write(() => this.#records.put(peersKey(network), list));
  }

  close(): Promise<void> {
    return this.#database.close();
  }
}

function peersKey(network: string): Uint8Array {
  return Buffer.from(`peers of ${network}`);
}
