import { AsyncResource } from 'node:async_hooks';

/** Made while the module loads, so it carries the context of no request. */
const root = new AsyncResource('reqlock');

/**
 * Runs `work` outside the caller's async context. Work that several requests share, such as a
 * renewal timer, would otherwise appear in the trace and the logs of the request that started it.
 */
export function detached<Result>(work: () => Result): Result {
  return root.runInAsyncScope(work);
}
