import type { Lock, Locker, ManualOptions } from '../../../src/index.js';
import { JavaException, LEASE_MS, type JavaClient, type JavaKind, type Terms } from './jvm.js';

export interface Held {
  readonly token: number | undefined;
  /** False if the lock was no longer held, where Java throws. */
  unlock(): Promise<boolean>;
}

/** Node or Java behind one face, so that a case is written once and run in both directions. */
export interface Side {
  tryLock(names: string | string[], terms?: Terms): Promise<Held | null>;
  forceUnlock(name: string, kind?: JavaKind): Promise<boolean>;
}

export const DIRECTIONS = [
  ['node', 'java'],
  ['java', 'node'],
] as const;

const KIND_OPTIONS: Record<JavaKind, ManualOptions> = {
  plain: {},
  multi: {},
  fenced: { fencing: true },
  read: { mode: 'read' },
  write: { mode: 'write' },
};

export function nodeOptions({ kind = 'plain', waitMs = 0, leaseMs = LEASE_MS }: Terms) {
  return { ...KIND_OPTIONS[kind], timeOut: waitMs, expireTime: leaseMs };
}

export function nodeSide(locker: Locker): Side {
  const toHeld = (lock: Lock): Held => ({ token: lock.fencingToken, unlock: () => lock.unlock() });
  return {
    async tryLock(names, terms = {}) {
      const lock = await locker.tryLock(names, nodeOptions(terms));
      return lock && toHeld(lock);
    },
    forceUnlock: (name) => locker.forceUnlock(name),
  };
}

/** Every call is a new owner, as in Node. */
export function javaSide(client: JavaClient): Side {
  return {
    async tryLock(names, terms = {}) {
      const thread = client.newThread();
      let held: Held | null = null;
      const unlock = () =>
        thread
          .unlock(names, terms.kind)
          .then(() => true, falseIfNotHeld)
          .finally(() => thread.end());
      try {
        if (terms.kind === 'fenced') {
          const token = await thread.tryLockAndGetToken(names as string, terms);
          if (token !== null) held = { token, unlock };
        } else if (await thread.tryLock(names, terms)) {
          held = { token: undefined, unlock };
        }
        return held;
      } finally {
        if (!held) await thread.end();
      }
    },
    forceUnlock: (name, kind) => client.newThread().forceUnlock(name, kind),
  };
}

function falseIfNotHeld(error: unknown) {
  if (error instanceof JavaException && /IllegalMonitorState/.test(error.message)) return false;
  throw error;
}
