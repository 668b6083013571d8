import { section } from './definition.ts';
import { readContext, readLogLevel, readRegistry, readTimeout } from './values.ts';

export const GENERAL = section('', {
  logLevel: {
    value: 'level',
    about: 'debug, info, warn, error or silent',
    default: 'info',
    read: readLogLevel,
  },
  timeout: { value: 'duration', about: 'give up after this long, such as 30s', read: readTimeout },
  context: { value: 'context', about: "the relays' network, as neo:MAGIC:0xHASH", read: readContext },
  registry: {
    value: 'file|url',
    about: 'a JSON array of {"relay_id","endpoint","status"}, or a Neo N3 JSON-RPC node',
    read: readRegistry,
  },
});
