import { setTimeout as pause } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { storedKeys } from '../support/stored.js';
import { now, type Violation } from './history.js';

interface Entry {
  key: string;
  ttl: number;
  hash: Record<string, string>;
}

/**
 * With every caller finished, finds what living Node processes have left in Redis, and whatever
 * will never expire. They get `graceMs` to reconnect and retry their releases.
 */
export async function findOrphans(servers: Redis[], livingClients: string[], graceMs: number) {
  const deadline = now() + graceMs;
  const isLiving = (name: string) => livingClients.some((client) => name.includes(client));
  for (;;) {
    const entries = (await Promise.all(servers.map(readEntries))).flat();
    const violations: Violation[] = [];
    let leftByOthers = 0;
    for (const entry of entries) {
      const owners = ownersOf(entry, entries);
      // A reader's hold key has the owner in its name.
      if (entry.ttl === -1 || [entry.key, ...owners].some(isLiving)) {
        violations.push({ rule: 'orphan', evidence: entry });
      } else if (owners.length > 0) {
        leftByOthers++;
      }
    }
    if (violations.length === 0 || now() > deadline) return { violations, leftByOthers };
    await pause(50);
  }
}

/** In a shared lock, the field of an expired holder stays for as long as another keeps the hash. */
function ownersOf({ hash }: Entry, entries: Entry[]) {
  const owners = Object.keys(hash).filter((field) => field.includes(':'));
  const unexpired = owners.filter((owner) => {
    if (hash.mode === 'permits') return Number(hash[owner]) > Date.now();
    return hash.mode !== 'read' || entries.some(({ key }) => key.includes(`:${owner}:`));
  });
  return unexpired.length > 0 ? unexpired : owners;
}

async function readEntries(redis: Redis) {
  const keys = (await storedKeys(redis)).filter((key) => !key.startsWith('redisson_lock_token:'));
  return Promise.all(
    keys.map(async (key): Promise<Entry> => {
      const [ttl, hash] = await Promise.all([redis.pttl(key), redis.hgetall(key).catch(noHash)]);
      return { key, ttl, hash };
    }),
  );
}

function noHash(error: Error) {
  if (error.message.startsWith('WRONGTYPE')) return {};
  throw error;
}
