import slotOf from 'cluster-key-slot';
import type { Claim, StoreError } from '../store.js';
import type { Receipt } from './receipt.js';
import { formats } from './kinds/formats.js';
import type { Script } from './script.js';

/** One entry of a script's batch. See `defineScript`. */
export interface Operation {
  readonly script: Script;
  readonly name: 'acquire' | 'renew' | 'release' | 'leave' | 'draw' | 'inspect' | 'force';
  readonly key: string;
  readonly owner: string;
  readonly ms: number;
  readonly sideKey: string | undefined;
  readonly detail: string | undefined;
  /** Nobody waits for it, so it does not keep the process alive. */
  readonly inBackground?: boolean;
  answer(reply: unknown, receipt: Receipt): void;
  fail(error: StoreError, receipt: Receipt): void;
}

export function operationOn(
  claim: Claim,
  name: Operation['name'],
  ms: number,
  answer: Operation['answer'],
  fail: Operation['fail'],
): Operation {
  const format = formats[claim.kind];
  const sideKey = format.sideKey?.(claim);
  const detail = format.detail?.(claim);
  const { key, owner } = claim;
  return { script: format.script, name, key, owner, ms, sideKey, detail, answer, fail };
}

/** Odd braces in a key can send the name that Redisson derives from it to another slot. */
export function staysInOneSlot(claim: Claim): boolean {
  const sideKey = formats[claim.kind].sideKey?.(claim);
  return sideKey === undefined || slotOf(sideKey) === slotOf(claim.key);
}

/** A batch's arguments go as one, since ioredis spends more on each than JSON does. */
export function toArguments(
  operations: Operation[],
  inCluster: boolean,
): { keys: string[]; args: string[] } {
  const keys: string[] = [];
  const args = [inCluster ? 'cluster' : ''];
  for (const { script, name, key, owner, ms, sideKey, detail } of operations) {
    keys.push(key);
    if (script.hasSideKey) keys.push(sideKey!);
    args.push(name, owner, String(ms));
    if (script.hasDetail) args.push(detail!);
  }
  return { keys, args: operations.length === 1 ? args : [JSON.stringify(args)] };
}
