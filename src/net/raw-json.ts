/** Text, or its UTF-8, to be written end to end. */
export type Parts = readonly (string | Uint8Array)[];

export const byteLengthOf = (parts: Parts): number =>
  parts.reduce((total, part) => total + Buffer.byteLength(part), 0);

export const bytesOf = (parts: Parts): Buffer =>
  Buffer.concat(parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part)));

/** A result that is JSON already, so that a server writes it as it is and never encodes it on its own thread. */
export class RawJson {
  readonly parts: Parts;

  constructor(...parts: Parts) {
    this.parts = parts;
  }

  get byteLength(): number {
    return byteLengthOf(this.parts);
  }

  get text(): string {
    return bytesOf(this.parts).toString();
  }
}
