import { call, toQuery, type Queryable } from './database.js';
import { schema } from './schema.js';

/** A claim of an expired key waits for the statement that deletes its row, so each is short. */
const BATCH_ROWS = 1000;

/** Applies `schema`. Every instance may call it at every start. */
export async function migrate(db: Queryable): Promise<void> {
  await toQuery(db, 'The argument of migrate')(schema, []);
}

/** Deletes the expired records, and resolves with their number. Give it the pool. */
export async function sweep(db: Queryable): Promise<number> {
  const query = toQuery(db, 'The argument of sweep');
  for (let total = 0; ;) {
    const deleted = Number(await call(query, 'sweep', String(BATCH_ROWS)));
    total += deleted;
    if (deleted !== BATCH_ROWS) return total;
  }
}
