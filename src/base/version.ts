import { createRequire } from 'node:module';

export function packageVersion(): string {
  return createRequire(import.meta.url)('../../package.json').version;
}

/** Client, version, platform and runtime, in the form that Ethereum clients use. */
export function clientVersion(): string {
  return `waystone/v${packageVersion()}/${process.platform}-${process.arch}/node${process.versions.node}`;
}
