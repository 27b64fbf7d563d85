export { CurrentIdempotency, CurrentLock, InjectLocker } from './parameters.js';
export { Idempotent, type IdempotentOptions } from './idempotent.js';
export { LockAction, type LockActionOptions } from './lock-action.js';
export { ReqlockModule, type ReqlockAsyncOptions } from './module.js';
