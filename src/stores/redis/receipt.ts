import type { Command } from 'ioredis';

/**
 * What became of a call. ioredis's command refers to it and can outlive minor collections, so it
 * refers to nothing of the call: that would keep every lock of the batch alive too.
 */
export class Receipt {
  /** When it was first handed to ioredis; 0 if never, so that it cannot have run. */
  sentAt: number;
  /** Above 1, it may have run before the run that answered. */
  writes: number;
  /** Where it was last written. */
  socket: unknown;
  /** ioredis's own promise: a call that we gave up on can run until this settles. */
  pending: Promise<unknown> | undefined;

  /** `earlier` is of a call that carried the same work, and whose last run did not do it. */
  constructor(earlier?: Receipt) {
    this.sentAt = earlier ? earlier.sentAt : 0;
    this.writes = earlier ? earlier.writes - 1 : 0;
  }

  /** ioredis sends a command again after a reconnect, and tells nobody. */
  track(command: Command): void {
    const toWritable = command.toWritable.bind(command);
    const counted: typeof toWritable = (socket) => {
      this.writes++;
      this.socket = socket;
      return toWritable(socket);
    };
    command.toWritable = counted;
  }
}
