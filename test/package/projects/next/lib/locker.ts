import { createLocker } from 'reqlock';

export const locker = createLocker({ redis: () => process.env.REDIS_URL, sysCode: 'shop' });
