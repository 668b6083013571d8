import { section } from './definition.ts';
import { readUrl } from './values.ts';

/** Where History's headers and content come from, besides Portal. */
export const SOURCES = section('portal.', {
  headers: { value: 'url', about: "an execution client's JSON-RPC, trusted for headers", read: readUrl },
});
