// The functions that may run in a worker. Their arguments and results are copied between threads, so they
// hold plain data: no functions and no class instances. A Buffer arrives as a Uint8Array.
export { verifyContent } from '../block/verify.ts';
