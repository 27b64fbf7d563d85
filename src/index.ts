export { isLockError, LockError, type LockErrorCode } from './core/errors.js';
export type { LockEvent } from './core/events.js';
export type { Lock } from './core/lock.js';
export { createLocker, type Locker } from './core/locker.js';
export type { CloseOptions, LockerOptions, ManualOptions } from './core/options.js';
export { LockAction, type DecoratorOptions } from './decorator.js';
export type { LockInfo } from './stores/store.js';
