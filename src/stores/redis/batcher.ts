import { setTimeout as pause } from 'node:timers/promises';
import { StoreError } from '../store.js';
import { isCluster } from './client.js';
import type { Connection, Receipt } from './connection.js';
import { toArguments, type Operation } from './operation.js';

/** Small enough that Redis works on one batch while Node builds the next. */
const BATCH_SIZE = 16;
/** Nobody waits for a renewal, so fewer commands matter more. */
const RENEWAL_BATCH_SIZE = 250;

/** Coalesces the operations of one turn of the event loop into few scripts, in order per key. */
export class Batcher {
  readonly #connection: Connection;
  readonly #inCluster: boolean;
  readonly #open = new Map<string, Operation[]>();
  #inFlight = 0;
  #flushScheduled = false;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.#inCluster = isCluster(connection.client);
  }

  /** `next`, on the same key, runs straight after `operation` in the same script. */
  add(operation: Operation, next?: Operation): void {
    // By key rather than by slot: a migrating slot refuses a script over several missing keys.
    const lane = this.#inCluster ? operation.key : '';
    let batch = this.#open.get(lane);
    if (batch && batch[0]!.script !== operation.script) {
      this.#sendOpen(lane, batch);
      batch = undefined;
    }
    if (!batch && this.#inFlight === 0) {
      return this.#send(next ? [operation, next] : [operation]);
    }
    if (!batch) this.#open.set(lane, (batch = []));
    batch.push(operation);
    if (next) batch.push(next);
    if (batch.length >= (operation.name === 'renew' ? RENEWAL_BATCH_SIZE : BATCH_SIZE)) {
      this.#sendOpen(lane, batch);
    } else if (!this.#flushScheduled) {
      this.#flushScheduled = true;
      setImmediate(this.#endOfTurn);
    }
  }

  flush(): void {
    for (const [lane, batch] of this.#open) this.#sendOpen(lane, batch);
  }

  /** Resolves when every operation has settled, or at `deadline`. */
  async drain(deadline: number): Promise<void> {
    this.flush();
    while (this.#inFlight > 0 && performance.now() < deadline) await pause(1);
  }

  #sendOpen(lane: string, batch: Operation[]): void {
    this.#open.delete(lane);
    this.#send(batch);
  }

  readonly #endOfTurn = (): void => {
    this.#flushScheduled = false;
    this.flush();
  };

  #send(batch: Operation[], deadline = performance.now() + this.#connection.timeoutMs): void {
    const { keys, args } = toArguments(batch, this.#inCluster);
    this.#inFlight++;
    this.#connection.run({
      script: batch[0]!.script,
      keys,
      args,
      deadline,
      answer: (replies, receipt) => {
        this.#inFlight--;
        for (let i = 0; i < batch.length; i++) deliver(batch[i]!, replies[i], receipt);
      },
      fail: (error, receipt) => {
        this.#inFlight--;
        // An ACL refuses the whole script for one forbidden key, before running any of it.
        const oneBadKey = error.reason === 'refused' && receipt.writes === 1 && batch.length > 1;
        for (const operation of batch) {
          if (oneBadKey) this.#send([operation], deadline);
          else operation.fail(error, receipt);
        }
      },
    });
  }
}

function deliver(operation: Operation, reply: unknown, receipt: Receipt): void {
  if (!(reply instanceof Error)) return operation.answer(reply, receipt);
  operation.fail(new StoreError('refused', 'Redis answered with an error', reply), receipt);
}
