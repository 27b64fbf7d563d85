import { createLocker } from 'reqlock';

const locker = createLocker({ redis: process.env.REDIS_URL, defaults: { namespace: '' } });
{
  await using lock = await locker.lock('order:42');
  console.log((await locker.inspect(lock.keys[0]!))?.kind);
}
console.log(String(await locker.inspect('order:42')));
await locker.close();
