import { createRequire } from 'node:module';
import { createLocker } from 'reqlock';
import { instrument } from 'reqlock/opentelemetry';

const locker = createLocker({ store: 'memory' });
const listeners = () => locker.listenerCount('acquired');

instrument(locker);
const afterOne = listeners();
const undo = createRequire(import.meta.url)('reqlock/opentelemetry').instrument(locker);
const afterTwo = listeners();
undo();
console.log(`${afterOne} ${afterTwo} ${listeners()}`);
