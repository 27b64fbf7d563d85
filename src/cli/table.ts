import type { LockInfo, ProcessState } from '../stores/store.js';
import { quote } from './text.js';

export interface Entry extends LockInfo {
  /** The key as the application wrote it, or the Redis key if the prefix is not known. */
  key: string;
  redisKey: string;
  holders: Holder[];
}

/** One long key must not push every other row off the screen. */
const WIDEST_COLUMN = 60;

/** `process` is missing for a hold, which has none. */
type Holder = LockInfo['holders'][number] & { process?: ProcessState };
type RecordInfo = NonNullable<LockInfo['record']>;

export function formatList(entries: Entry[]): string {
  const rows = entries.map((entry) => [
    quote(entry.key),
    entry.kind,
    formatDuration(entry.remainingMs),
    summarise(entry),
  ]);
  return align([['KEY', 'KIND', 'LEASE', 'HOLDERS'], ...rows]);
}

export function formatEntry(entry: Entry): string {
  const { key, redisKey, kind, remainingMs, holders, record } = entry;
  const hasLapsed = kind === 'unknown-outcome';
  return align([
    ['key', quote(key)],
    ['Redis key', quote(redisKey)],
    ['kind', kind],
    ...(record ? recordRows(record) : []),
    [record || hasLapsed ? 'time left' : 'lease', formatDuration(remainingMs)],
    ...holders.flatMap((holder) => holderRows(holder, hasLapsed)),
  ]);
}

function recordRows({ status, size }: RecordInfo): string[][] {
  const sizeRow = ['size', formatSize(size)];
  return status === null ? [sizeRow] : [['status', String(status)], sizeRow];
}

/** Brackets tell anything else from a holder, in whose column it stands. */
function summarise({ kind, holders, record }: Entry): string {
  if (record) {
    const { status, size } = record;
    return `(${status === null ? '' : `status ${status}, `}${formatSize(size)})`;
  }
  if (kind !== 'unknown-outcome') return holders.map(summariseHolder).join(', ') || '-';
  return `(begun by ${quote(holders[0]!.instance ?? holders[0]!.owner)})`;
}

function formatSize(size: number | null): string {
  return size === null ? 'the result was not kept' : `${size} bytes`;
}

function holderRows(holder: Holder, hasLapsed: boolean): string[][] {
  const { instance, since } = holder;
  const ownerRow = [hasLapsed ? 'begun by' : 'holder', formatOwner(holder)];
  const processRows = holder.process ? [['process', holder.process]] : [];
  if (instance === undefined || since === undefined) return [ownerRow, ...processRows];
  const time = new Date(since).toISOString();
  const timeRow = hasLapsed
    ? ['begun at', time]
    : ['held for', `${formatAge(since)}, since ${time}`];
  return [ownerRow, ['instance', quote(instance)], ...processRows, timeRow];
}

function summariseHolder(holder: Holder): string {
  const { instance, since } = holder;
  const state = holder.process ? ` (${holder.process})` : '';
  if (instance === undefined || since === undefined) return formatOwner(holder) + state;
  return `${quote(instance)} for ${formatAge(since)}${state}`;
}

function formatOwner({ owner, count }: Holder): string {
  return quote(owner) + (count > 1 ? ` x${count}` : '');
}

/** `since` comes from the holder's clock, which may be ahead of this machine's. */
function formatAge(since: number): string {
  return formatDuration(Math.max(0, Date.now() - since));
}

function formatDuration(ms: number | null): string {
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
