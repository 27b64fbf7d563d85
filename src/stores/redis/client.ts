import slotOf from 'cluster-key-slot';
import { Redis, type Cluster, type Command, type RedisOptions } from 'ioredis';

export type Client = Redis | Cluster;

const RECONNECT_MS = 100;

/** `instanceof` fails across installed copies of ioredis. */
export function isCluster(client: Client): client is Cluster {
  return client.isCluster;
}

/** Whether Redis itself answered with this error, as opposed to not answering. */
export function isErrorReply(error: unknown): boolean {
  return error instanceof Error && error.name === 'ReplyError';
}

/** The master of a key, which is the client itself outside Cluster. */
export function masterOf(client: Client, key: string): Redis | undefined {
  if (!isCluster(client)) return client;
  const address = client.slots[slotOf(key)]?.[0];
  // With stringNumbers, ioredis 5 leaves slots off its map, and then asks any master.
  return client.nodes('master').find((node) => !address || addressOf(node) === address);
}

/** The master to which a command went, unless its connection has closed since. */
export function masterBehind(client: Client, socket: unknown): Redis | undefined {
  return isCluster(client)
    ? client.nodes('master').find(({ stream }) => stream === socket)
    : client;
}

export function addressOf({ options }: Redis): string {
  return `${options.host}:${options.port}`;
}

/**
 * The client without its keyPrefix and auto-pipelining, on the same connection. ioredis would put
 * the prefix before names that Redisson derives from the full key, and auto-pipelining would let
 * a response leave before its release.
 */
export function directView(client: Client, beforeSend: (command: Command) => void): Client {
  const options = { ...client.options, keyPrefix: '', enableAutoPipelining: false };
  const sendCommand = (command: Command): unknown => {
    beforeSend(command);
    return client.sendCommand(command);
  };
  return Object.assign(Object.create(client) as Client, { options, sendCommand });
}

/** ioredis's own reconnect timer would keep the process alive, so our connections do without. */
function ownOptions(timeoutMs: number): RedisOptions {
  return { retryStrategy: null, connectTimeout: timeoutMs, disconnectTimeout: RECONNECT_MS };
}

function inBackground(connection: Redis): Redis {
  // Each failure also fails a command or ends the connection; ioredis prints it if nobody listens.
  connection.on('error', () => {});
  connection.on('connect', () => connection.stream.unref());
  return connection;
}

/** A second connection to a server, for commands that take one over. It ends at its first fault. */
export function sideConnection(master: Redis, timeoutMs: number): Redis {
  const connection = inBackground(
    master.duplicate({
      ...ownOptions(timeoutMs),
      socketTimeout: timeoutMs,
      sentinelRetryStrategy: () => null,
      // Its connections to the sentinels would keep the process alive.
      failoverDetector: false,
      keyPrefix: '',
      lazyConnect: false,
      enableOfflineQueue: true,
      enableAutoPipelining: false,
      enableReadyCheck: false,
      commandTimeout: undefined,
    }),
  );
  // ioredis carries on, out of step, after a reply that it did not expect.
  return connection.once('error', () => hangUp(connection));
}

export function hangUp(connection: Redis): void {
  if (connection.status !== 'end') connection.disconnect();
}

/** A client of our own that reconnects until `close`. */
export function openUrl(url: string, timeoutMs: number): { client: Redis; close: () => void } {
  let keepUntil = 0;
  // After a failover the address may lead to the new master, while our socket has the old one.
  const reconnectOnError = ({ message }: Error): boolean => {
    if (!message.includes('READONLY') || performance.now() < keepUntil) return false;
    keepUntil = performance.now() + timeoutMs;
    return true;
  };
  const client = inBackground(new Redis(url, { ...ownOptions(timeoutMs), reconnectOnError }));
  // After a failed SELECT ioredis would carry on in database 0, where a lock excludes nobody.
  client.on('error', (error) => isErrorReply(error) && hangUp(client));
  let timer: NodeJS.Timeout | undefined;
  const reconnect = (): void => {
    // A failure ends the connection again, which brings us back here.
    timer = setTimeout(() => void client.connect().catch(() => {}), RECONNECT_MS).unref();
  };
  client.on('end', reconnect);
  return {
    client,
    close: () => {
      client.off('end', reconnect);
      clearTimeout(timer);
      hangUp(client);
    },
  };
}
