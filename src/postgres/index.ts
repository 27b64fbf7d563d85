export { commitOnce } from './commit-once.js';
export type { CommitKey } from './commit-key.js';
export type { Queryable } from './database.js';
export { migrate, sweep } from './maintenance.js';
export { schema } from './schema.js';
