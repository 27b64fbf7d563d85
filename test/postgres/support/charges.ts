import type pg from 'pg';

/** No constraint on `key`, so that only reqlock can prevent a second row. */
export const CHARGES = 'CREATE TABLE charges (id serial PRIMARY KEY, key text, amount numeric)';

export async function charge(tx: pg.ClientBase | pg.Pool, key: string) {
  const { rows } = await tx.query('INSERT INTO charges (key) VALUES ($1) RETURNING id, key', [key]);
  return rows[0] as { id: number; key: string };
}

export async function inTransaction<Result>(
  pool: pg.Pool,
  work: (tx: pg.PoolClient) => Promise<Result>,
  level = '',
) {
  const tx = await pool.connect();
  let isBroken = false;
  try {
    await tx.query(level ? `BEGIN ISOLATION LEVEL ${level}` : 'BEGIN');
    const result = await work(tx);
    await tx.query('COMMIT');
    return result;
  } catch (error) {
    await tx.query('ROLLBACK').catch(() => (isBroken = true));
    throw error;
  } finally {
    tx.release(isBroken);
  }
}
