import type { Redis } from 'ioredis';
import { withInstances } from '../../owner.js';
import { StoreError, type LockInfo, type ProcessState } from '../../store.js';
import { processIdOf } from '../liveness/sign-of-life.js';
import { RedisStore } from '../redis-store.js';
import { addressOf, errorReplyOf, hangUp, isCluster, type Client } from './client.js';
import { openOneShot } from './one-shot-client.js';

/** Keys that one SCAN looks at, and so the most that are being inspected on one server. */
const PAGE_SIZE = 1000;

const IS_CLUSTER = 'It is a node of a Cluster. Add --cluster';
/** How a server, an ACL or a proxy refuses a command. twemproxy closes the connection. */
const REFUSAL = /^(ERR|NOPERM)\b|Connection is closed|ECONNRESET/;

/** The locks of one Redis or Cluster, for a short-lived command. */
export class LockScanner {
  readonly #client: Client;
  readonly #store: RedisStore;
  readonly #states = new Map<string, Promise<ProcessState>>();

  private constructor(client: Client, timeoutMs: number) {
    this.#client = client;
    this.#store = new RedisStore(client, timeoutMs);
  }

  static async connect(url: string, inCluster: boolean, timeoutMs: number): Promise<LockScanner> {
    return new LockScanner(await openOneShot(url, inCluster, timeoutMs), timeoutMs);
  }

  /** What the URL's `?keyPrefix=` puts before every key. */
  get keyPrefix(): string {
    return this.#store.keyPrefix;
  }

  /** Calls `found` for each lock whose name matches a Redis glob; at times twice, as SCAN does. */
  async scan(glob: string, found: (name: Buffer, lock: LockInfo) => void): Promise<void> {
    const examine = async (name: Buffer): Promise<void> => {
      const lock = await this.inspect(name);
      if (lock && lock.kind !== 'foreign') found(name, lock);
    };
    const scanServer = async (server: Redis): Promise<void> => {
      for await (const names of hashesOf(server, glob)) await Promise.all(names.map(examine));
    };
    const scanNode = (node: Redis): Promise<void> =>
      scanServer(node).catch((error: unknown) => {
        throw new StoreError('unreachable', `The node at ${addressOf(node)} failed`, error);
      });
    if (isCluster(this.#client)) {
      await Promise.all(this.#client.nodes('master').map(scanNode));
      return;
    }
    // One node of a Cluster would answer SCAN with its own share of the locks, and no error.
    const info = await this.#client.info('cluster').catch((error) => cannotList('INFO', error));
    if (info.includes('cluster_enabled:1')) throw new StoreError('refused', IS_CLUSTER);
    await scanServer(this.#client);
  }

  async inspect(name: Buffer): Promise<LockInfo | null> {
    return withInstances(await this.#store.inspect(asKey(name)).catch(explainMoved));
  }

  /** Each process is judged once, however many locks it has. */
  processStateOf(owner: string): Promise<ProcessState> {
    const processId = processIdOf(owner);
    if (!processId) return Promise.resolve('unknown');
    const state = this.#states.get(processId) ?? this.#store.processStateOf(processId);
    this.#states.set(processId, state);
    return state;
  }

  forceUnlock(name: Buffer): Promise<boolean> {
    return this.#store.forceUnlock(asKey(name)).catch(explainMoved);
  }

  async close(): Promise<void> {
    await this.#store.close(0);
    hangUp(this.#client);
  }
}

/** A name that is not UTF-8 survives only as bytes, which the store hands to ioredis untouched. */
function asKey(name: Buffer): string {
  return name as unknown as string;
}

async function* hashesOf(server: Redis, glob: string): AsyncGenerator<Buffer[]> {
  try {
    yield* server.scanBufferStream({ match: glob, count: PAGE_SIZE, type: 'hash' });
  } catch (error) {
    cannotList('SCAN', error);
  }
}

function cannotList(command: string, error: unknown): never {
  if (!REFUSAL.test((error as Error).message)) throw error;
  const message =
    `list needs ${command}, which a proxy or an ACL may not allow. ` +
    `show and release work without it. ${command} failed`;
  throw new StoreError('refused', message, error);
}

/** The store's own advice for MOVED is meant for the author of an application. */
function explainMoved(error: StoreError): never {
  throw errorReplyOf(error.cause)?.startsWith('MOVED')
    ? new StoreError('refused', IS_CLUSTER)
    : error;
}
