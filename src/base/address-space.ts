import { readFileSync } from 'node:fs';

/** Each thread reserves far more address space than it uses: up to 10 GB for each WebAssembly module. */
const AMPLE_BYTES = 2 ** 38;

let isTight: boolean | undefined;

/**
 * Whether `ulimit -v` leaves little address space. Then no thread may be started, as V8 ends the whole process
 * if it cannot reserve one's memory. Only Linux enforces this limit.
 */
export function isAddressSpaceTight(): boolean {
  isTight ??= Number(/^Max address space\s+(\d+)/m.exec(processLimits())?.[1] ?? Infinity) < AMPLE_BYTES;
  return isTight;
}

function processLimits(): string {
  try {
    return readFileSync('/proc/self/limits', 'latin1');
  } catch {
    return '';
  }
}
