// Who takes part. A contender's fields are the settings of its worker process.

export const REQLOCK = { name: 'reqlock', library: 'reqlock' };
/** Its calls would wait for a busy key. */
export const WAITING = { ...REQLOCK, name: 'reqlock, timeOut', waits: true };
export const REENTRANT = { ...REQLOCK, name: 'reqlock, reentrant', reentrant: true };
/** The same code in another process: its ratio to reqlock shows the error of the method. */
export const CONTROL = { ...REQLOCK, name: 'reqlock, second copy' };
export const TENFOLD = { ...REQLOCK, name: 'reqlock, ten times the load', scale: 10 };
export const FIRST = { ...REQLOCK, name: 'idempotent, first requests', idempotent: true };
export const REPLAYS = { ...FIRST, name: 'idempotent, replays', repeats: true };
export const UNLOCKED = { name: 'unlocked', library: 'unlocked' };
export const REDISSON = { name: 'Redisson', isJava: true };
export const SEMAPHORE = { name: 'redis-semaphore', library: 'redis-semaphore' };

export const PEERS = ['@verrou/core', 'redis-semaphore', 'SET NX'].flatMap((library) => [
  { name: library, library },
  { name: `${library}, pipelined`, library, pipelined: true },
]);

/** Stands in a row for whichever of PEERS wins its heats. */
export const BEST_PEER = { name: 'the best peer' };
