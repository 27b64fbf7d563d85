import type { Redis } from 'ioredis';
import type { Lock, Locker, ManualOptions } from '../../src/index.js';
import { storedKeys } from '../support/stored.js';
import { gate } from '../support/wait.js';

export interface Kind {
  readonly name: string;
  readonly options: ManualOptions;
  readonly suffixes: string[];
  /** The holders that together make it busy. */
  readonly blockers: ManualOptions[];
}

function kind(name: string, options: ManualOptions, blockers = [options], suffixes = ['']): Kind {
  return { name, options, blockers, suffixes };
}

export const KINDS = [
  kind('plain', {}),
  kind('fenced', { fencing: true }),
  kind('read', { mode: 'read' }, [{ mode: 'write' }]),
  kind('write', { mode: 'write' }, [{ mode: 'read' }]),
  kind('permits', { permits: 2 }, [{ permits: 2 }, { permits: 2 }]),
  kind('several', {}, [{}], [':a', ':b']),
  kind('cooldown', { cooldown: 50 }, [{}]),
];

export function keysOf({ name, suffixes }: Kind, stem: string) {
  return suffixes.map((suffix) => `${stem}:${name}${suffix}`);
}

/** Runs `step` for every kind side by side, so that one fault meets them all. */
export function everyKind<Result>(step: (kind: Kind) => Promise<Result>) {
  return Promise.all(KINDS.map(step));
}

export interface Holder {
  readonly lock: Lock;
  /** Ends the work successfully, and resolves when the release has settled. */
  finish(): Promise<void>;
}

/** Through `withLock`, which is the one manual call that takes every kind. */
export function hold(locker: Locker, kind: Kind, stem: string, options: ManualOptions = {}) {
  return new Promise<Holder>((resolve, reject) => {
    const done = gate();
    const work = (lock: Lock) => {
      resolve({ lock, finish: () => (done.open(), finished) });
      return done.opened;
    };
    const finished = locker.withLock(keysOf(kind, stem), work, { ...kind.options, ...options });
    finished.catch(reject);
  });
}

export function holdEveryKind(locker: Locker, stem: string, options?: ManualOptions) {
  return everyKind((kind) => hold(locker, kind, stem, options));
}

export function finishAll(holders: Holder[]) {
  return Promise.all(holders.map((holder) => holder.finish()));
}

export async function useEveryKind(locker: Locker, stem: string, options?: ManualOptions) {
  await finishAll(await holdEveryKind(locker, stem, options));
}

/** Makes every kind busy, and returns a function that frees them. */
export async function blockEveryKind(locker: Locker, stem: string, options?: ManualOptions) {
  const locks = await everyKind((kind) =>
    Promise.all(kind.blockers.map((by) => locker.lock(keysOf(kind, stem), { ...by, ...options }))),
  );
  return () => Promise.all(locks.flat().map((lock) => lock.unlock()));
}

/** Every key on a server but the signs of life, and the fencing counters, which are permanent. */
export async function lockKeys(admin: Redis, pattern = '*') {
  return (await storedKeys(admin, pattern)).filter(
    (key) => !key.startsWith('redisson_lock_token:'),
  );
}
