// node beacon-helios.js URL ROOT WALL_MS. Syncs @a16z/helios, from the folder that HELIOS names, and exits.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';

const [consensusRpc, checkpoint, wallMs] = process.argv.slice(2);
// Helios asks for updates up to the present, so its clock is set to the end of the replay.
Date.now = () => Number(wallMs);
// Its timers look for a browser or a web worker.
globalThis.WorkerGlobalScope = Object;

// It asks for the attested block only once every update has verified. The replay has no blocks.
const { fetch } = globalThis;
globalThis.fetch = (request, ...rest) =>
  request.url?.includes('/beacon/blocks/') ? process.exit(0) : fetch(request, ...rest);
setTimeout(() => process.exit(1), 200_000);

const { createHeliosProvider } = await import(pathToFileURL(join(process.env.HELIOS, 'dist/lib.mjs')));
const config = { consensusRpc, executionRpc: consensusRpc, checkpoint, network: 'mainnet', dbType: 'config' };
await (await createHeliosProvider(config, 'ethereum')).waitSynced();
