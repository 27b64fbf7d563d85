import { DEFAULT_SETTINGS } from '../../src/options/policy.js';
import { isLockError } from '../../src/index.js';
import { Action } from '../../src/action/action.js';

const NAMES = ['params', 'query', 'body', 'headers', 'user', 'state'] as const;
export type Input = Partial<Record<(typeof NAMES)[number], unknown>>;

const sources = Object.fromEntries(NAMES.map((name) => [name, ([input]: [Input]) => input[name]]));

export function compile(key: string | string[] | (() => unknown), options = {}) {
  return new Action(DEFAULT_SETTINGS, sources, { ...options, key: key as string }, 'test');
}

export function keysOf(key: string | string[], input: Input) {
  return compile(key).keysFor([input]) as string[];
}

/** The keys, or undefined for a 400. Any other error is a failure. */
export function keysOrRefusal(key: string, input: Input) {
  try {
    return keysOf(key, input);
  } catch (error) {
    if (isLockError(error) && error.status === 400) return undefined;
    throw error;
  }
}
