import type { Hex } from '../../../base/bytes.ts';

/** Another project's file. The package holds its digest, and it is fetched when a proof first needs it. */
export interface AnchorFile {
  readonly name: string;
  readonly sha256: Hex;
  /** The folders where it is published, each at a fixed commit. */
  readonly places: readonly string[];
}

/** What the headers of one public chain are proven against. */
export interface PublicAnchors {
  /** The root of each epoch before the merge, as EIP-7643 fixes them. */
  readonly epochRoots?: { readonly file: AnchorFile; readonly lastBlock: number };
  /** The SHA-256 of each era1 file. */
  readonly fileDigests?: { readonly file: AnchorFile; readonly lastBlock: number };
  /** The hashes of some blocks. */
  readonly hashList?: { readonly file: AnchorFile; readonly lastBlock: number };
  /** A block later than any in the files. */
  readonly pinned?: { readonly number: number; readonly hash: Hex };
}

const GITHUB = 'https://raw.githubusercontent.com';
const GO_ETHEREUM = `${GITHUB}/ethereum/go-ethereum/02b73d4ea7181464175e0a6cbecc0a3a2655a562`;

const MAINNET: PublicAnchors = {
  epochRoots: {
    file: {
      name: 'historical_hashes_accumulator.ssz',
      sha256: '0xd9d40597cad5f5ad0485780ea73f2bb512fa9088cdf843b891eba5cde07665cb',
      places: [
        `${GITHUB}/status-im/portal-mainnet/aed1792435e2fe2b3220791dcbae1fb7018c6ed6/config`,
        `${GITHUB}/ethereum/portal-spec-tests/938744a83d4f85dcdcf9bac12b798e15f2eac2b1/tests/mainnet/history/accumulator`,
      ],
    },
    lastBlock: 15_537_393,
  },
  hashList: {
    file: {
      name: 'checkpoints_mainnet.json',
      sha256: '0x7d674b7b409b89b2f34bd892b8a6ad8c7b91576a8b658ddcce36126656ee8866',
      places: [`${GO_ETHEREUM}/core/filtermaps`],
    },
    lastBlock: 23_784_485,
  },
  // From a finality update in Nimbus's tests.
  pinned: { number: 24_784_163, hash: '0xb5d55a8a5dcb2261af14ae514e21d67573a57b11ead11b8e77c6be92933c98d0' },
};

const SEPOLIA: PublicAnchors = {
  fileDigests: {
    file: {
      name: 'checksums_sepolia.txt',
      sha256: '0x1376183b51b0de441425f4b2dedfc8edd02e523a27d50a3693d498f2c025e575',
      places: [`${GO_ETHEREUM}/internal/era/eradl`],
    },
    lastBlock: 183 * 8192 - 1,
  },
  hashList: {
    file: {
      name: 'checkpoints_sepolia.json',
      sha256: '0x61fe2e9ba14f582d1d00c08b30522b8ab131939d74b251d04381d9cb8c5e2282',
      places: [`${GO_ETHEREUM}/core/filtermaps`],
    },
    lastBlock: 8_884_811,
  },
};

/** By chain id. */
export const PUBLIC_ANCHORS: Readonly<Record<number, PublicAnchors>> = { 1: MAINNET, 11155111: SEPOLIA };
