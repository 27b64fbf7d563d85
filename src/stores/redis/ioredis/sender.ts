import type { Duplex } from 'node:stream';
import slotOf from 'cluster-key-slot';
import type { Command } from 'ioredis';
import { afterThisTurn } from '../../../support/real-time.js';
import type { Run } from '../script.js';
import { readAtOnce, type Client } from './client.js';

/**
 * Redis starts on this many commands while Node builds the next ones. With 64 callers, that gives
 * about 1.4 times the rate of one write for all of them.
 */
const COMMANDS_PER_WRITE = 16;

/** How a script went to Redis. */
export class Delivery {
  /** The `performance.now()` at which the client first got it; undefined if it never did. */
  sentAt: number | undefined;
  /** How many of its writes may have run. Above 1, it may have run before the run that answered. */
  writes = 0;
  /** Whether the client has given it up without a reply, so that it may have run. */
  wasCutOff = false;
  /** Where it was last written. */
  socket: unknown;
  /** The client's own promise. A call that has timed out can still run until this settles. */
  reply: Promise<unknown> | undefined;
}

/**
 * Hands commands to ioredis, past its `keyPrefix` and its auto-pipelining. ioredis would put the
 * prefix before names that Redisson derives from the full key, and auto-pipelining would let a
 * response leave before its release. Commands that are sent together share a write to the socket.
 */
export class Sender {
  readonly #client: Client;
  readonly #Command: new (name: string, args: string[], run: Run, delivery: Delivery) => Command;
  /** The sockets that are corked, and how many commands each of them holds back. */
  readonly #corked: { socket: Duplex; commands: number }[] = [];
  #isGathering = false;

  constructor(client: Client) {
    this.#client = client;
    const beforeWrite = (socket: Duplex): void => this.#beforeWrite(socket);
    this.#Command = class extends commandClassOf(client) {
      readonly #run: Run;
      readonly #delivery: Delivery;
      #socket: Duplex | undefined;

      constructor(name: string, args: string[], run: Run, delivery: Delivery) {
        // ioredis would flatten and convert the arguments, for about 7% of the rate. Only a key that
        // the command has found as bytes needs that.
        const isText = typeof args[2] === 'string';
        super(name, isText ? [] : args, { replyEncoding: 'utf8' });
        if (isText) this.args = args;
        this.#run = run;
        this.#delivery = delivery;
      }

      /** ioredis would look up where a script's keys are, for 8% of a lock's CPU on Cluster. */
      override getSlot(): number {
        return slotOf(this.args[2] as string);
      }

      /** Only here does ioredis show which socket it chose, and that it sends a command again. */
      override toWritable(socket: Duplex): string | Buffer {
        // If the last socket is still open, a Cluster node has redirected the command, not run it.
        if (!this.#socket?.writable) this.#delivery.writes++;
        this.#delivery.socket = this.#socket = socket;
        const { keys, argsFor } = this.#run;
        if (argsFor) this.args.splice(2 + keys.length, Infinity, ...argsFor(socket));
        beforeWrite(socket);
        return super.toWritable(socket);
      }
    };
  }

  send(name: 'evalsha' | 'eval', run: Run, delivery: Delivery): Promise<unknown> {
    const { script, keys, args } = run;
    const body = name === 'eval' ? script.source : script.sha;
    const command = new this.#Command(
      name,
      [body, `${keys.length}`, ...keys, ...args],
      run,
      delivery,
    );
    delivery.sentAt ??= performance.now();
    this.#client.sendCommand(command);
    return (delivery.reply = command.promise);
  }

  /**
   * Holds writes back for this turn of the event loop at most. Gathering across requests in this
   * way, and not within each, saves about 9% of a locked Express request's CPU.
   */
  gather(): void {
    if (this.#isGathering) return;
    this.#isGathering = true;
    afterThisTurn(this.flush);
  }

  /** At least as many as the commands that are held back. */
  get gathered(): number {
    return this.#corked.reduce((sum, { commands }) => sum + commands, 0);
  }

  readonly flush = (): void => {
    this.#isGathering = false;
    while (this.#corked.length > 0) this.#corked.pop()!.socket.uncork();
  };

  #beforeWrite(socket: Duplex): void {
    readAtOnce(socket);
    if (!this.#isGathering) return;
    const held = this.#corked.find((each) => each.socket === socket);
    if (held && held.commands++ % COMMANDS_PER_WRITE !== 0) return;
    if (held) socket.uncork();
    else this.#corked.push({ socket, commands: 1 });
    socket.cork();
  }
}

/** The client may come from another installed copy of ioredis, which needs commands of its own. */
function commandClassOf(client: Client): typeof Command {
  const spy = { options: {}, sendCommand: (command: Command) => command.constructor };
  const { echo } = Object.getPrototypeOf(client) as { echo: (this: object) => typeof Command };
  return echo.call(spy);
}
