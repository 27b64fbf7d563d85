export const LOCK_CHANNEL = 'redisson_lock__channel:';
export const READ_WRITE_CHANNEL = 'redisson_rwlock:';

/** The form in which Redisson puts a lock's name into the names derived from it. */
export function tagged(key: string): string {
  return key.includes('{') ? key : `{${key}}`;
}
