import { setTimeout as pause } from 'node:timers/promises';
import type { StoreError } from '../store.js';
import { isCluster } from './client.js';
import { refusal, type Call, type Connection } from './connection.js';
import type { Receipt } from './receipt.js';
import { toArguments, type Operation } from './operation.js';

/** Small enough that Redis works on one batch while Node builds the next. */
const BATCH_SIZE = 32;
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
    const lane = this.#inCluster ? operation.key : operation.script.sha;
    let batch = this.#open.get(lane);
    if (batch && batch[0]!.script !== operation.script) {
      this.#sendOpen(lane, batch);
      batch = undefined;
    }
    if (!this.#inCluster && this.#open.size > (batch ? 1 : 0)) this.#keepOrder(operation);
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

  /** Sends the batches of other scripts that have an earlier operation on this one's key. */
  #keepOrder({ key, script }: Operation): void {
    for (const [lane, batch] of this.#open) {
      if (lane !== script.sha && batch.some((each) => each.key === key))
        this.#sendOpen(lane, batch);
    }
  }

  #sendOpen(lane: string, batch: Operation[]): void {
    this.#open.delete(lane);
    // Emptied, because the Map's outgrown tables keep what was in them. See roster.ts.
    this.#send(batch.splice(0));
  }

  readonly #endOfTurn = (): void => {
    this.#flushScheduled = false;
    this.flush();
  };

  #send(
    batch: Operation[],
    deadline = performance.now() + this.#connection.timeoutMs,
    earlier?: Receipt,
  ): void {
    const { keys, args } = toArguments(batch, this.#inCluster);
    const fail = (operation: Operation, error: StoreError, receipt: Receipt): void => {
      if (batch.length > 1 && mayPassAlone(error)) this.#send([operation], deadline, receipt);
      else operation.fail(error, receipt);
    };
    const call: Call = {
      script: batch[0]!.script,
      keys,
      args,
      deadline,
      inBackground: batch.every(isInBackground),
      answer: (replies, receipt) => {
        this.#inFlight--;
        for (let i = 0; i < batch.length; i++) {
          const reply = replies[i];
          if (reply instanceof Error) fail(batch[i]!, refusal(reply), receipt);
          else batch[i]!.answer(reply, receipt);
        }
      },
      fail: (error, receipt) => {
        this.#inFlight--;
        for (const operation of batch) fail(operation, error, receipt);
      },
    };
    this.#inFlight++;
    this.#connection.run(call, earlier);
  }
}

function isInBackground(operation: Operation): boolean {
  return operation.inBackground === true;
}

/**
 * Errors that another operation of the batch may have caused: its key is forbidden, it writes to a
 * replica, or it removed the key from a migrating slot, where only a new script is redirected.
 */
function mayPassAlone({ reason, cause }: StoreError): boolean {
  return reason === 'refused' && /NOPERM|READONLY|non local key/.test(String(cause));
}
