// A process that holds a key under the watchdog until it is killed, or its parent goes.
import { createLocker } from '../../../src/index.js';

const [redis, key, watchdogMs] = process.argv.slice(2) as [string, string, string];
process.on('disconnect', () => process.exit());
const locker = createLocker({ redis, watchdogTimeout: Number(watchdogMs) });
await locker.lock(key, { namespace: '', expireTime: -1 });
process.send!('held');
