// Copies libp2p into the built package. Four small packages under it declare Node 22, which fails `--engine-strict` on
// Node 20. `overrides` picks their earlier versions, but npm applies it only here, and not where Waystone is installed.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { build } from 'esbuild';

const FOLDER = 'dist/relay/transport/libp2p';
const IMPORTS_IT = /from '(libp2p|@libp2p\/(noise|tcp|yamux))'/;
/** Our own code uses these too, and hands their objects to libp2p, so both must load the same copy. */
const SHARED = ['@libp2p/crypto', '@libp2p/interface', '@multiformats/multiaddr'];

const read = (...path) => readFileSync(join(...path), 'utf8');

const leaveOurImports = {
  name: 'leave our imports',
  setup(bundler) {
    bundler.onResolve({ filter: /./ }, ({ path, importer }) => {
      const isOurs = importer.startsWith(join(process.cwd(), 'dist', sep));
      return isOurs && !/^(libp2p|@libp2p\/)/.test(path) ? { external: true } : undefined;
    });
  },
};

const { metafile } = await build({
  entryPoints: readdirSync(FOLDER)
    .filter((name) => name.endsWith('.js') && IMPORTS_IT.test(read(FOLDER, name)))
    .map((name) => join(FOLDER, name)),
  outdir: FOLDER,
  allowOverwrite: true,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  external: SHARED,
  plugins: [leaveOurImports],
  metafile: true,
});

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
);
const notices = [...packages].sort().map((folder) => {
  const { name, version, license } = JSON.parse(read(folder, 'package.json'));
  const texts = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice)/i.test(file))
    .map((file) => read(folder, file));
  return [`# ${name} ${version} (${license})`, ...texts].join('\n\n');
});
writeFileSync(join(FOLDER, 'THIRD-PARTY.txt'), notices.join('\n\n'));
