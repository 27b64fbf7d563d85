import { RedisStore } from '../../src/stores/redis/redis-store.js';

/**
 * store         `sabotage`
 * adapter       A request's lock is released when its response closes.
 * sign of life  A paused process looks dead, and a dead one looks like Java's.
 */
export type Breakage = 'store' | 'adapter' | 'sign of life';

/** Breaks this process's locks in several ways, to show that a run notices each rule's breach. */
export function sabotage() {
  const store = RedisStore.prototype;
  const { acquire, release } = store;

  // Overlap: a renewal is confirmed without having been sent.
  store.renew = async () => performance.now();

  let refusals = 0;
  let replays = 0;
  store.acquire = async function (claim) {
    const since = performance.now();
    const outcome = await acquire.call(this, claim);
    if (outcome.granted) {
      // Token: a grant repeats the token of the one before.
      const { token } = outcome;
      return token && token % 5 === 0 ? { ...outcome, token: token - 1 } : outcome;
    }
    // Replay: a record is read with another status now and then.
    if (outcome.recorded && ++replays % 5 === 0) {
      return { ...outcome, recorded: outcome.recorded.replace('"status":201', '"status":200') };
    }
    // Overlap: a refusal is taken for a grant now and then.
    const isMistaken = claim.kind === 'plain' && ++refusals % 20 === 0;
    return isMistaken ? { granted: true, claim, since, token: undefined } : outcome;
  };

  let releases = 0;
  let records = 0;
  store.release = async function (claim, options) {
    // Orphan: a release is dropped now and then.
    if (++releases % 50 === 0) return 'released';
    // Repeat: a key is freed without its record now and then.
    const forgets = options.record && ++records % 3 === 0;
    return release.call(this, claim, forgets ? { ...options, record: undefined } : options);
  };
}
