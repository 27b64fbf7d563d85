import { configError, LockError } from '../errors.js';
import { describe } from '../options/validate.js';

/** Runs SQL with the placeholder `$1`. It resolves with the rows, or with an object with `rows`. */
export type Query = (text: string, values: string[]) => PromiseLike<unknown>;

/** A client or pool of pg, anything else with its `query(text, values)`, or such a function. */
export type Queryable = Query | { query: Query };

type Reply = { reply?: unknown }[] | undefined;

const NOT_INSTALLED =
  'the database lacks the schema "reqlock". Call migrate(db), or add `schema` to your migrations.';

/** What PostgreSQL's error codes mean when one of reqlock's own statements gets them. */
const CAUSES = {
  '3F000': NOT_INSTALLED,
  '42883': NOT_INSTALLED,
  '23503':
    'commitOnce needs an open transaction whose constraints may be deferred. ' +
    'Pass the client that ran BEGIN, and not the pool.',
  '25P02':
    'an SQL error has aborted the transaction, so commitOnce cannot commit. ' +
    'Let that error pass, or catch it under a savepoint.',
  RL001:
    'the transaction ended before the work of commitOnce had finished. ' +
    'Await commitOnce, and do not commit or roll back inside its work.',
};

/** `subject` names the argument in the error for one that cannot run SQL. */
export function toQuery(db: Queryable, subject: string): Query {
  // The handles of Knex and postgres.js are functions too, but they do something else.
  if (typeof db === 'function' && !('raw' in db || 'unsafe' in db)) return db;
  if (hasQuery(db)) return (text, values) => db.query(text, values);
  throw configError(
    `${subject} must have pg's query(text, values), or be a function (text, values) => rows, ` +
      `not ${describe(db)}. docs/postgres.md has that function for each ORM.`,
  );
}

/** Calls a function of the schema. Each takes and returns one text, which no driver converts. */
export async function call(
  query: Query,
  name: 'claim' | 'finish' | 'sweep',
  request: string,
): Promise<string> {
  let found: unknown;
  try {
    found = await query(`SELECT reqlock.${name}($1) AS reply`, [request]);
  } catch (error) {
    throw explain(error);
  }
  const rows = Array.isArray(found) ? (found as Reply) : (found as { rows?: Reply } | null)?.rows;
  const reply = rows?.[0]?.reply;
  if (typeof reply === 'string') return reply;
  throw configError(`the query function must resolve with row objects, not ${describe(found)}.`);
}

function hasQuery(db: unknown): db is { query: Query } {
  return typeof (db as { query?: unknown } | null | undefined)?.query === 'function';
}

/** Every other error passes unchanged, so that the application's retry of a 40001 still works. */
function explain(error: unknown): unknown {
  const known = Object.entries(CAUSES).find(([code]) => hasCode(error, code));
  if (!known) return error;
  return new LockError('LOCK_CONFIG_INVALID', `reqlock: ${known[1]}`, { cause: error });
}

/** Drizzle wraps the driver's error, and Prisma quotes its code in a message. */
function hasCode(error: unknown, wanted: string): boolean {
  const { code, cause, message } = Object(error) as Record<string, unknown>;
  if (code === wanted || (cause as { code?: unknown } | undefined)?.code === wanted) return true;
  return String(message).includes(`Code: \`${wanted}\``);
}
