// An application that keeps node-redis for its own data, and gives the locker the same URL.
import { createClient } from 'redis';
import { createLocker } from 'reqlock';

export const redis = await createClient({ url: process.env.REDIS_URL }).connect();
export const locker = createLocker({ redis: process.env.REDIS_URL, sysCode: 'shop' });
