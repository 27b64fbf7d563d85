// Reads what the scripts answer. Any other reply is an error, never a grant or a confirmation.
import {
  StoreError,
  type Claim,
  type Lifeline,
  type LockInfo,
  type Outcome,
  type ProcessState,
} from '../store.js';

const INSPECTED = [
  'plain',
  'read',
  'write',
  'permits',
  'cooldown',
  'record',
  'unknown-outcome',
  'foreign',
];

/** `since` is when the acquire was first sent. */
export function readOutcome(
  reply: unknown,
  claim: Claim,
  since: number,
  lifeline: Lifeline | undefined,
): Outcome {
  if (claim.kind !== 'fenced' && reply === 'granted') {
    return { granted: true, claim, since, token: undefined, lifeline };
  }
  const [word, number, , fingerprint, recorded] = split(reply);
  if (claim.kind === 'fenced' && word === 'granted') {
    return { granted: true, claim, since, token: number, lifeline };
  }
  if (word !== 'busy' && word !== 'cooling' && word !== 'unknown') throw unexpected(reply);
  const freeAt = number < 0 ? Infinity : performance.now() + number;
  const refusal = { granted: false, freeAt, cooling: word === 'cooling' } as const;
  if (fingerprint === undefined) return refusal;
  const isUnknown = word === 'unknown';
  return {
    ...refusal,
    fingerprint: fingerprint as string,
    recorded: recorded as string,
    isUnknown,
  };
}

/** The process ids in a reply that `readOutcome` has read as a refusal. */
export function readHolders(refusal: unknown): string[] {
  return readProcessIds((refusal as unknown[])[2] ?? '');
}

export function readProcessIds(reply: unknown): string[] {
  if (typeof reply !== 'string' || reply === 'QUEUED') throw unexpected(reply);
  return reply.split(' ').filter(Boolean);
}

export function readBeat(reply: unknown): 'heard' | 'unheard' | 'overdue' {
  if (reply !== 'heard' && reply !== 'unheard' && reply !== 'overdue') throw unexpected(reply);
  return reply;
}

export function readVerdict(reply: unknown): { state: ProcessState; leftMs: number } {
  const [state, leftMs] = split(reply);
  if (state !== 'alive' && state !== 'dead' && state !== 'unknown') throw unexpected(reply);
  return { state, leftMs };
}

/** The owners that were removed. */
export function readRemoved(reply: unknown): string[] {
  if (!Array.isArray(reply)) throw unexpected(reply);
  return reply.map((field) => String(field).replace(/:write$/, ''));
}

export function readRenewal(reply: unknown): boolean {
  if (reply !== 'renewed' && reply !== 'gone') throw unexpected(reply);
  return reply === 'renewed';
}

/** How many connections heard of the release, or null if the key was not held. */
export function readListeners(reply: unknown): number | null {
  return reply === 'released' ? 0 : numberAfter('released', reply);
}

export function readToken(reply: unknown): number | null {
  return numberAfter('drawn', reply);
}

export function readLockInfo(reply: unknown): LockInfo | null {
  const [kind, ttl, holders, status, size] = split(reply);
  if (kind === 'free') return null;
  if (!INSPECTED.includes(kind)) throw unexpected(reply);
  const info: LockInfo = {
    kind: kind as LockInfo['kind'],
    holders: (holders as [string, unknown][]).map(([owner, n]) => ({ owner, count: Number(n) })),
    remainingMs: ttl < 0 ? null : ttl,
  };
  if (kind !== 'record') return info;
  const record = { status: Number(status) || null, size: Number(size) < 0 ? null : Number(size) };
  return { ...info, record };
}

function numberAfter(expected: string, reply: unknown): number | null {
  if (reply === 'gone') return null;
  const [word, number] = split(reply);
  if (word !== expected) throw unexpected(reply);
  return number;
}

/** A word, a number and the rest. Under the client's `stringNumbers`, the number comes as text. */
function split(reply: unknown): [string, number, ...unknown[]] {
  if (!Array.isArray(reply) || !Number.isInteger(Number(reply[1]))) throw unexpected(reply);
  return [String(reply[0]), Number(reply[1]), ...(reply.slice(2) as unknown[])];
}

function unexpected(reply: unknown): StoreError {
  const message =
    reply === 'QUEUED'
      ? 'Redis queued the command, because the client is inside MULTI. Give reqlock its own client'
      : "Redis's reply is not that of reqlock's script";
  return new StoreError('refused', message);
}
