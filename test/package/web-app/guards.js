import { createLocker } from 'reqlock';
import { reach } from './answers.js';

const OPTIONS = { redis: () => process.env.REDIS_URL, sysCode: 'shop', redisTimeout: 15_000 };

export const locker = createLocker(OPTIONS);
/** A job may stand behind a stream whose client has left, so its lock ends after a silent period. */
const impatient = createLocker({ ...OPTIONS, watchdogTimeout: 200 });

/** Answers in the place of `inner` when the test says that its time is up. */
function withTimeout(inner) {
  return (first, ...rest) => {
    const timeUp = reach(first.req?.raw ?? first, 'timeout');
    const tooSlow = timeUp.then(() => new Response('Too slow', { status: 504 }));
    return Promise.race([inner(first, ...rest), tooSlow]);
  };
}

/** Each puts a handler behind the guards of an adapter. A request's path picks one. */
export function guardsOf({ idempotent, lockAction }) {
  const lock = (handler) => lockAction(locker, { key: '<headers.x-id>' }, handler);
  const once = (handler) => idempotent(locker, { scope: 'shop', timeOut: 15_000 }, handler);
  // A loaded machine cannot always renew a lease as short as that period.
  const fixed = { expireTime: 600_000 };
  const briefLock = (handler) =>
    lockAction(impatient, { key: '<headers.x-id>', ...fixed }, handler);
  return Object.entries({
    bare: (handler) => handler,
    lock,
    once,
    both: (handler) => once(lock(handler)),
    'brief-lock': briefLock,
    'brief-both': (handler) =>
      idempotent(impatient, { scope: 'shop', ...fixed }, briefLock(handler)),
    timeout: (handler) => withTimeout(once(lock(handler))),
    body: (handler) => lockAction(locker, { key: '<body.id>' }, handler),
  });
}
