// Each library as its users would set it up. `tx` is what it gives to a transaction's callback.
import { PrismaPg } from '@prisma/adapter-pg';
import { sql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { numeric, pgTable, serial, text } from 'drizzle-orm/pg-core';
import { PrismaClient } from 'generated-prisma';
import knex from 'knex';
import { CompiledQuery, Kysely, PostgresDialect } from 'kysely';
import pg from 'pg';
import postgres from 'postgres';
import { DataSource, EntitySchema } from 'typeorm';

/** What the lines in docs/postgres.md import. */
export const imports = { sql, CompiledQuery };

export const libraries = {
  Drizzle(url) {
    const db = drizzle(url);
    const charges = pgTable('charges', { id: serial(), key: text(), amount: numeric() });
    return {
      db,
      transact: (level, work) => db.transaction(work, { isolationLevel: level.toLowerCase() }),
      charge: async (tx, row) => (await tx.insert(charges).values(row).returning())[0],
      close: () => db.$client.end(),
    };
  },

  Knex(url) {
    const db = knex({ client: 'pg', connection: url });
    return {
      db,
      transact: (level, work) => db.transaction(work, { isolationLevel: level.toLowerCase() }),
      charge: async (tx, row) => (await tx('charges').insert(row).returning('*'))[0],
      close: () => db.destroy(),
    };
  },

  Kysely(url) {
    const pool = new pg.Pool({ connectionString: url });
    const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
    return {
      db,
      transact: (level, work) =>
        db.transaction().setIsolationLevel(level.toLowerCase()).execute(work),
      charge: (tx, row) => tx.insertInto('charges').values(row).returningAll().executeTakeFirst(),
      close: () => db.destroy(),
    };
  },

  'postgres.js'(url) {
    // PgBouncer before 1.21 cannot serve prepared statements in transaction mode.
    const db = postgres(url, { prepare: false });
    return {
      db,
      transact: (level, work) => db.begin(`ISOLATION LEVEL ${level}`, work),
      charge: async (tx, row) => (await tx`INSERT INTO charges ${tx(row)} RETURNING *`)[0],
      close: () => db.end(),
    };
  },

  Prisma(url) {
    const db = new PrismaClient({ adapter: new PrismaPg({ connectionString: url }) });
    const nameOf = (level) => level.replace(/(\w)(\w+) ?/g, (_, a, b) => a + b.toLowerCase());
    const patience = { maxWait: 30_000, timeout: 30_000 };
    return {
      db,
      transact: (level, work) =>
        db.$transaction(work, { isolationLevel: nameOf(level), ...patience }),
      charge: (tx, data) => tx.charge.create({ data }),
      close: () => db.$disconnect(),
    };
  },

  async TypeORM(url) {
    class Charge {}
    const columns = {
      id: { type: 'int', primary: true, generated: true },
      key: { type: 'text' },
      amount: { type: 'numeric' },
    };
    const entity = new EntitySchema({
      name: 'Charge',
      target: Charge,
      tableName: 'charges',
      columns,
    });
    const db = await new DataSource({ type: 'postgres', url, entities: [entity] }).initialize();
    return {
      db,
      transact: (level, work) => db.transaction(level, work),
      charge: (tx, row) => tx.save(tx.create(Charge, row)),
      close: () => db.destroy(),
    };
  },
};
