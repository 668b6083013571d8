import { WaystoneError } from '../../base/errors.ts';

export const refusal = (message: string): WaystoneError => new WaystoneError('misuse', message);
