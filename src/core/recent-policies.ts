import type { Policy } from '../options/policy.js';

const SIZE = 8;

type Options = Readonly<Record<string, unknown>>;

interface Entry {
  readonly options: Options;
  readonly count: number;
  readonly policy: Policy;
}

/**
 * The policies of the options that manual calls gave last. A call site gives equal options every
 * time, and checking them again would add about 4% to the CPU of a lock at 64 callers.
 */
export class RecentPolicies {
  readonly #entries: Entry[] = [];

  find(options: object): Policy | undefined {
    for (const entry of this.#entries) if (matches(entry, options as Options)) return entry.policy;
    return undefined;
  }

  add(given: object, policy: Policy): void {
    const options = Object.create(null) as Record<string, unknown>;
    for (const name in given) options[name] = (given as Options)[name];
    const count = Object.keys(options).length;
    // An empty entry would match null too. A signal or an owner must not outlast its call here.
    if (count === 0 || options.signal || options.owner) return;
    this.#entries.unshift({ options, count, policy });
    this.#entries.splice(SIZE);
  }
}

function matches({ options, count }: Entry, given: Options): boolean {
  let seen = 0;
  for (const name in given) {
    if (given[name] !== options[name] || !(name in options)) return false;
    seen++;
  }
  return seen === count;
}
