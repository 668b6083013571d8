import { onchainTable } from 'ponder';

export const tick = onchainTable('tick', (column) => ({ id: column.text().primaryKey() }));
