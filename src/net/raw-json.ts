/** A result that is JSON already, so that a server writes it as it is and never encodes it on its own thread. */
export class RawJson {
  /** Text, or its UTF-8, to be written end to end. */
  readonly parts: readonly (string | Uint8Array)[];

  constructor(...parts: (string | Uint8Array)[]) {
    this.parts = parts;
  }

  get byteLength(): number {
    return this.parts.reduce((total, part) => total + Buffer.byteLength(part), 0);
  }

  get text(): string {
    return Buffer.concat(
      this.parts.map((part) => (typeof part === 'string' ? Buffer.from(part) : part)),
    ).toString();
  }
}
