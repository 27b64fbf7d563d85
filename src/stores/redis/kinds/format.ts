import type { Claim } from '../../store.js';
import type { Script } from '../script.js';

/** How one kind of lock is kept in Redis. `defineScript` describes the operations and replies. */
export interface Format {
  readonly script: Script;
  /** Start of the name of the channel on which its release is announced. */
  readonly channel: string;
  /** A second key that the operations use. */
  sideKey?(claim: Claim): string;
  /** A further argument that the operations need. */
  detail?(claim: Claim): string;
}
