import { createHash } from 'node:crypto';
import type { Claim } from '../store.js';

/**
 * Lua that touches the keys of one lock, and no other. Most hosted Redis is sharded behind one
 * address, and sends a script to the server of its first key, whatever other keys it names.
 *
 * Running a script twice must do no harm, because a command whose reply was lost is sent again.
 * When Redis is out of memory, it lets a script grow a key only after some other write. So every
 * script that serves a holder starts with PEXPIRE or a deletion.
 */
export interface Script {
  readonly source: string;
  readonly sha: string;
  /** The name of KEYS[2], if it has one. KEYS[1] is always the lock. */
  readonly secondKey: ((claim: Claim) => string) | undefined;
}

export interface Run {
  readonly script: Script;
  readonly keys: string[];
  readonly args: string[];
  /** Called before each write, the client's own resends included. Its result replaces `args`. */
  readonly argsFor?: ((socket: unknown) => string[]) | undefined;
}

export function defineScript(source: string, secondKey?: Script['secondKey']): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex'), secondKey };
}

export function keysOf({ secondKey }: Script, claim: Claim): string[] {
  return secondKey ? [claim.key, secondKey(claim)] : [claim.key];
}

/** The channel on which a release is announced, less the lock's name, and the message. */
export interface Channel {
  readonly prefix: string;
  readonly message: string;
}

/** How one kind of lock is kept in Redis. replies.ts reads what its scripts answer. */
export interface Format {
  readonly acquire: Script;
  readonly renew: Script;
  readonly release: Script;
  readonly channel: Channel;
  /** What follows the owner in the holder's field, which is ARGV[1] of each script. */
  readonly ownerSuffix: string;
  /** The arguments of `acquire` after the owner and the lease, if it has any. */
  readonly conditions?: (claim: Claim) => string[];
}

export const LOCK_CHANNEL: Channel = { prefix: 'redisson_lock__channel:', message: '0' };
export const READ_CHANNEL: Channel = { prefix: 'redisson_rwlock:', message: '0' };
/** Java wakes one waiter for the message 0, and all of them for 1. */
export const WRITE_CHANNEL: Channel = { ...READ_CHANNEL, message: '1' };

/** The form in which Redisson puts a lock's name into the names derived from it. */
export function tagged(key: string): string {
  return key.includes('{') ? key : `{${key}}`;
}

/** `tagged(KEYS[1])`, as a Lua expression. */
export const TAGGED = `(string.find(KEYS[1], '{', 1, true) and KEYS[1] or '{' .. KEYS[1] .. '}')`;

/** Which messages announce a release. In a Cluster, Redisson listens to either kind, by version. */
export type Messages = 'none' | 'classic' | 'both';

/**
 * Lua that wakes the lock's waiters with the `Messages` in ARGV[2], and sets `released` to
 * 'released', or to {'released', listeners} if anybody listens. A channel that the ACL forbids, or
 * that is in another slot, must not fail the release.
 */
export function announce({ prefix, message }: Channel): string {
  // The bare word is for speed only: a list costs more to build and to parse. With a list every
  // time, 64 callers get about 5% fewer locks per second.
  return `local released = 'released'
if ARGV[2] ~= 'none' then
  local channel = '${prefix}' .. ${TAGGED}
  if ARGV[2] == 'both' then redis.pcall('spublish', channel, '${message}') end
  local listeners = redis.pcall('publish', channel, '${message}')
  if listeners ~= 0 and type(listeners) == 'number' then released = {'released', listeners} end
end`;
}

/**
 * Announces a release that has already happened.
 *
 * KEYS   lock
 * ARGV   channel, messages, message
 */
export const wake = defineScript(`
if ARGV[2] == 'both' then redis.pcall('spublish', ARGV[1], ARGV[3]) end
redis.pcall('publish', ARGV[1], ARGV[3])`);
