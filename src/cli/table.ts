import type { LockInfo } from '../stores/store.js';
import { quote } from './text.js';

export interface Entry extends LockInfo {
  /** As the application wrote it. */
  key: string;
  redisKey: string;
}

/** One long key must not push every other row off the screen. */
const WIDEST_COLUMN = 60;

export function formatList(entries: Entry[]): string {
  const rows = entries.map(({ key, kind, remainingMs, holders }) => [
    quote(key),
    kind,
    formatLease(remainingMs),
    holders.map(formatHolder).join(', ') || '-',
  ]);
  return align([['KEY', 'KIND', 'LEASE', 'HOLDERS'], ...rows]);
}

export function formatEntry({ key, redisKey, kind, remainingMs, holders }: Entry): string {
  return align([
    ['key', quote(key)],
    ['Redis key', quote(redisKey)],
    ['kind', kind],
    ['lease', formatLease(remainingMs)],
    ...holders.map((holder) => ['holder', formatHolder(holder)]),
  ]);
}

function formatHolder({ owner, count }: LockInfo['holders'][number]): string {
  return quote(owner) + (count > 1 ? ` x${count}` : '');
}

function formatLease(ms: number | null): string {
  if (ms === null) return 'forever';
  if (ms < 1000) return `${ms}ms`;
  const seconds = Math.floor(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  if (minutes === 0) return `${seconds}s`;
  if (minutes < 60) return `${minutes}m${seconds % 60}s`;
  return `${Math.floor(minutes / 60)}h${minutes % 60}m`;
}

function align(rows: string[][]): string {
  const widths = rows[0]!.map((_, column) =>
    rows.reduce((width, row) => Math.max(width, Math.min(row[column]!.length, WIDEST_COLUMN)), 0),
  );
  // The last column needs no padding.
  widths.pop();
  return rows.map((row) => row.map((cell, i) => cell.padEnd(widths[i] ?? 0)).join('  ')).join('\n');
}
