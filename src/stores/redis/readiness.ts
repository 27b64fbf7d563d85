import { isCluster, isErrorReply, masterOf, type Client } from './client.js';

/** Unanswered commands, each up to a batch, beyond which a suspect server is sent no more. */
const MAX_BACKLOG = 250;
const SLOT_REFRESH_MS = 250;

/** Knows whether a command sent now would go out, rather than pile up in ioredis. */
export class Readiness {
  /** Why the client last failed to connect, until it is ready again. */
  connectError: Error | undefined;
  readonly #client: Client;
  readonly #onChange: () => void;
  #listening = false;
  #suspectUntil = 0;
  #nextRefresh = 0;

  constructor(client: Client, onChange: () => void) {
    this.#client = client;
    this.#onChange = onChange;
    // Later attempts to connect can be too far apart for a call to learn of a wrong password.
    if (client.status !== 'wait') this.awaitReady();
  }

  /** Redis is there, and turns the client away: a wrong password, say. */
  get isTurnedAway(): boolean {
    return isErrorReply(this.connectError);
  }

  canSend(key: string): boolean {
    if (this.#client.status !== 'ready') return false;
    if (this.#suspectUntil === 0) return true;
    // A Cluster client stays ready while one of its masters is away.
    const master = masterOf(this.#client, key);
    if (!master) this.#refreshSlots();
    // A failure takes the node out of the client's pool, and the next refresh puts it back.
    if (master?.status === 'wait') master.connect().catch(() => {});
    if (master?.status !== 'ready' || master.commandQueue.length >= MAX_BACKLOG) return false;
    if (performance.now() > this.#suspectUntil) this.#suspectUntil = 0;
    return true;
  }

  /** Finding a key's server costs time, so its state is checked only after a silence. */
  suspect(forMs: number): void {
    this.#suspectUntil = performance.now() + forMs;
    this.#refreshSlots();
  }

  /** Listens to the client only while it is not ready, since it belongs to the application. */
  awaitReady(): void {
    const client = this.#client;
    if (this.#listening || client.status === 'ready') return;
    this.#listening = true;
    client.setMaxListeners(client.getMaxListeners() && client.getMaxListeners() + 1);
    client.on('ready', this.#ready).on('error', this.#failed);
    // The failure of a lazy connect arrives as an 'error' event too.
    if (client.status === 'wait') client.connect().catch(() => {});
  }

  stop(): void {
    const client = this.#client;
    if (!this.#listening) return;
    this.#listening = false;
    this.connectError = undefined;
    client.off('ready', this.#ready).off('error', this.#failed);
    client.setMaxListeners(client.getMaxListeners() && client.getMaxListeners() - 1);
  }

  /** ioredis looks for a new master when a connection closes, which a frozen one never does. */
  #refreshSlots(): void {
    const client = this.#client;
    if (!isCluster(client) || client.status !== 'ready') return;
    if (performance.now() < this.#nextRefresh) return;
    this.#nextRefresh = performance.now() + SLOT_REFRESH_MS;
    client.refreshSlotsCache();
  }

  readonly #ready = (): void => {
    this.stop();
    this.#onChange();
  };

  readonly #failed = (error: Error & { lastNodeError?: Error }): void => {
    this.connectError = error.lastNodeError ?? error;
    this.#onChange();
  };
}
