import type { Redis } from 'ioredis';

/** Starts the name of the key and of the channel that a locker keeps for as long as it is open. */
export const SIGN_OF_LIFE = 'reqlock:process:';

/** Every key on a server but the lockers' signs of life. */
export async function storedKeys(admin: Pick<Redis, 'keys'>, pattern = '*') {
  return (await admin.keys(pattern)).filter((key) => !key.startsWith(SIGN_OF_LIFE));
}

export async function countKeys(admin: Pick<Redis, 'keys'>) {
  return (await storedKeys(admin)).length;
}

/** The channels on which somebody waits for a lock. */
export function waitedChannels(admin: Redis) {
  return admin.pubsub('CHANNELS', 'redisson*') as Promise<string[]>;
}
