// The connections that reqlock opens. None of them keeps the process alive, or reconnects itself.
import { Redis, type RedisOptions } from 'ioredis';
import { detached } from '../../../support/async-context.js';
import { realNow } from '../../../support/real-time.js';
import { addressOf, errorReplyOf, hangUp, ignore, readAtOnce } from './client.js';

/** These would give ioredis timers and sockets that keep the process alive. */
const NO_TIMERS = {
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  failoverDetector: false,
  maintNotifications: 'disabled',
  disconnectTimeout: 100,
} as const;

/** A proxy closes the connection on HELLO, CLIENT and INFO, which ioredis would greet it with. */
export const NO_GREETING = {
  protocol: 2,
  disableClientInfo: true,
  enableReadyCheck: false,
} as const;

const PLAIN = {
  keyPrefix: '',
  lazyConnect: false,
  enableOfflineQueue: true,
  enableAutoPipelining: false,
  commandTimeout: undefined,
  socketTimeout: undefined,
};

const FIRST_PAUSE_MS = 100;
/** A connection that has lasted this long was not closed for the commands that it sends. */
const PROVEN_MS = 1000;

function inBackground(connection: Redis): Redis {
  // Each failure also fails a command or ends the connection; ioredis prints it if nobody listens.
  connection.on('error', ignore);
  return connection.on('connect', () => readAtOnce(connection.stream.unref()));
}

export function openClient(target: string | RedisOptions, timeoutMs: number): Redis {
  let keepUntil = 0;
  // After a failover the address may lead to the new master, while our socket has the old one.
  const reconnectOnError = ({ message }: Error): boolean => {
    if (!message.includes('READONLY') || realNow() < keepUntil) return false;
    keepUntil = realNow() + timeoutMs;
    return true;
  };
  const given = typeof target === 'string' ? {} : target;
  const defaults = { ...NO_GREETING, connectTimeout: timeoutMs, reconnectOnError };
  // Sentinel learns from INFO whether a server is still the master.
  const options = { ...defaults, enableReadyCheck: !!given.sentinels, ...given, ...NO_TIMERS };
  const client = typeof target === 'string' ? new Redis(target, options) : new Redis(options);
  // After a failed SELECT ioredis would carry on in database 0, where a lock excludes nobody.
  return inBackground(client).on('error', (error) => errorReplyOf(error) && hangUp(client));
}

/** A second connection to a master. It ends at its first error, and never reconnects. */
export function openSideConnection(master: Redis, options: RedisOptions): Redis {
  const all = { ...NO_TIMERS, ...NO_GREETING, ...PLAIN, ...options };
  const connection = inBackground(detached(() => master.duplicate(all)));
  // ioredis carries on, out of step, after a reply that it did not expect.
  return connection.once('error', () => hangUp(connection));
}

/**
 * Second connections to the masters, for commands that take a connection over. A proxy closes the
 * connection at each such command, so the pause before a new one grows while they end young.
 */
export class SideConnections {
  readonly #options: RedisOptions;
  readonly #longestPauseMs: number;
  readonly #servers = new Map<string, { connection: Redis; pauseMs: number; retryAt: number }>();
  #isClosed = false;

  constructor(options: RedisOptions, longestPauseMs: number) {
    this.#options = options;
    this.#longestPauseMs = longestPauseMs;
  }

  get all(): Redis[] {
    return [...this.#servers.values()].map(({ connection }) => connection);
  }

  /** During a pause, it returns the connection that has ended, whose commands fail at once. */
  to(master: Redis, purpose: string, onOpen?: (connection: Redis) => void): Redis | undefined {
    const name = `${addressOf(master)} ${purpose}`;
    const last = this.#servers.get(name);
    if (this.#isClosed || (last && realNow() < last.retryAt)) return last?.connection;
    const connection = openSideConnection(master, this.#options);
    const server = { connection, pauseMs: last?.pauseMs ?? 0, retryAt: Infinity };
    const provenAt = realNow() + PROVEN_MS;
    connection.once('end', () => {
      const longestMs = master.status === 'ready' ? this.#longestPauseMs : FIRST_PAUSE_MS;
      const pauseMs = realNow() > provenAt ? 0 : Math.min(server.pauseMs, longestMs);
      Object.assign(server, {
        retryAt: realNow() + pauseMs,
        pauseMs: 4 * pauseMs || FIRST_PAUSE_MS,
      });
    });
    this.#servers.set(name, server);
    onOpen?.(connection);
    return connection;
  }

  close(): void {
    this.#isClosed = true;
    this.all.forEach(hangUp);
  }
}
