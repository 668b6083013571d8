// The overlay of the Portal scenarios. An item's key is the SHA-256 of its content.
import { defineOverlay } from 'waystone/portal';
import { sha256 } from '../../../dist/base/bytes.js';

export const blobsWith = (validate) =>
  defineOverlay({
    name: 'blobs',
    protocolId: 0x5080,
    maxContentBytes: 2 ** 20,
    contentId: (key) => key,
    validate,
  });

export const isGenuine = (key, content) => sha256(content).equals(key);
export const blobs = blobsWith(isGenuine);
