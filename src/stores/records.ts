import type { WorkRecord } from './store.js';

/** What a store with no room for the result keeps: the fact that the work is done. */
export function withoutResult(record: WorkRecord): WorkRecord {
  return { ...record, size: -1, data: record.marker };
}
