// A token carries all that is needed to find its hold, so Redis keeps nothing but ordinary locks.
// Tokens outlive a deployment, so every later release has to read this format.
import { createHash, randomBytes } from 'node:crypto';
import type { Kind } from '../stores/kinds.js';

const VERSION = 1;
/** Above the length of any real token, even one for 100 of the longest keys. */
const MAX_LENGTH = 2 ** 20;
const MAX_KEYS = 100;
const SERIAL = /^\d{16}$/;

/** The kinds of which a key has one holder, whose lease is therefore the key's. */
export const HOLD_KINDS: readonly Kind[] = ['plain', 'fenced', 'write'];

/** What is known of a hold before it is taken. */
export interface HoldTerms {
  readonly secret: string;
  readonly kind: Kind;
  readonly name: string;
  /** The Redis keys. */
  readonly keys: readonly string[];
}

export interface HoldTicket extends HoldTerms {
  /** For each key, the number in its owner id. */
  readonly serials: readonly string[];
}

export function newSecret(): string {
  return randomBytes(16).toString('base64url');
}

/**
 * The uuid in a hold's owner ids. It is a hash, so whoever reads Redis cannot make the token, and a
 * token in which a key was changed, added or removed owns nothing.
 */
export function holderIdOf({ secret, kind, name, keys }: HoldTerms): string {
  const terms = JSON.stringify([secret, kind, name, keys]);
  const hash = createHash('sha256').update(terms).digest('hex');
  return hash.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}

export function writeToken({ secret, kind, name, keys, serials }: HoldTicket): string {
  const fields = [VERSION, secret, kind, name, keys, serials];
  return Buffer.from(JSON.stringify(fields)).toString('base64url');
}

/** Undefined for text that `writeToken` cannot have written. */
export function readToken(text: string): HoldTicket | undefined {
  if (text.length > MAX_LENGTH) return undefined;
  try {
    const [, secret, kind, name, keys, serials] = JSON.parse(
      Buffer.from(text, 'base64url').toString(),
    ) as [unknown, string, Kind, string, string[], string[]];
    const ticket = { secret, kind, name, keys, serials };
    // The decoder skips stray characters, so only writing the token again shows that it is exact.
    return isWellFormed(ticket) && writeToken(ticket) === text ? ticket : undefined;
  } catch {
    return undefined;
  }
}

function isWellFormed({ secret, kind, name, keys, serials }: HoldTicket): boolean {
  if (!Array.isArray(keys) || !Array.isArray(serials) || !HOLD_KINDS.includes(kind)) return false;
  if (keys.length === 0 || keys.length > MAX_KEYS || keys.length !== serials.length) return false;
  const texts = [secret, name].concat(keys, serials);
  return texts.every((each) => typeof each === 'string') && serials.every(isSerial);
}

function isSerial(text: string): boolean {
  return SERIAL.test(text);
}
