import { StoreError } from '../store.js';

/** Redis is starting, failing over, blocked or out of connections: an outage, though it answers. */
const NOT_SERVING = /^(BUSY|LOADING|CLUSTERDOWN|MASTERDOWN)\b|^ERR max number of clients/;
/** Redis serves, but cannot do this for the moment. */
const TRANSIENT = /^(TRYAGAIN|NOREPLICAS|ASK)\b|non local key/;
const KEY_DENIED = /^NOPERM .*\bkeys?\b/;
/** A proxy has lost the server behind it, as twemproxy and Envoy word that. */
const PROXY_FAILURE =
  /^ERR (Connection|Broken pipe|Host is|No route|\w+ timed out)|^(no )?upstream/;

const MOVED =
  'Redis is a Cluster of several nodes, and this key is on another one. ' +
  'Give createLocker an ioredis Cluster client';
const SUBSCRIBED = 'The client has subscribed to a channel. Give reqlock its own client';
const OTHER_SLOT =
  'its braces put the key that Redisson derives from it in another Cluster slot; ' +
  'add |sha256 to the placeholder';

/** An outage in which Redis has said that it did not run the command. */
class NotServingError extends StoreError {}

/** `text` is what Redis answered, and `cause` the client's error for it. */
export function fromErrorReply(
  text: string,
  cause: unknown,
  what = 'answered with an error',
): StoreError {
  if (text.includes('CROSSSLOT')) return new StoreError('key', OTHER_SLOT, cause);
  if (text.startsWith('MOVED')) return new StoreError('refused', MOVED, cause);
  if (text.includes('subscriber mode')) return new StoreError('refused', SUBSCRIBED, cause);
  const message = `Redis ${what}`;
  if (NOT_SERVING.test(text)) return new NotServingError('unreachable', message, cause);
  if (KEY_DENIED.test(text)) return new StoreError('denied', message, cause);
  if (PROXY_FAILURE.test(text)) return new StoreError('unreachable', message, cause);
  return new StoreError('refused', message, cause, TRANSIENT.test(text));
}

/** Whether the error leaves it open that the command ran, or still will. */
export function isUncertain(error: StoreError): boolean {
  return error.reason === 'unreachable' && !(error instanceof NotServingError);
}
