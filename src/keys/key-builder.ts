import { keyError } from '../core/errors.js';
import { distinctKeys, literalKeys } from '../core/key-names.js';
import type { CallOptions } from '../core/options.js';
import { refuseSeveralKeys, type Policy } from '../core/policy.js';
import type { Placeholder, Sources } from './placeholder.js';
import { Template } from './template.js';

type KeyOption<Args extends unknown[]> = NonNullable<CallOptions<Args>['key']>;

const FUNCTION_RESULT = "the key function's result";

/** Turns the `key` option and the arguments of one request or call into its keys. */
export class KeyBuilder<Args extends unknown[]> {
  /** The templates as written; undefined for a function. */
  readonly name: string | undefined;
  readonly #templates: Template<Args>[];
  readonly #function: ((...args: Args) => unknown) | undefined;

  constructor(key: KeyOption<Args> = 'default', sources: Sources<Args>) {
    const templates = typeof key === 'function' ? [] : [key].flat();
    this.#function = typeof key === 'function' ? key : undefined;
    this.#templates = templates.map((template) => new Template(template, sources));
    this.name = templates.join(', ') || undefined;
  }

  get placeholders(): Placeholder<Args>[] {
    return this.#templates.flatMap(({ placeholders }) => placeholders);
  }

  checkAgainst(policy: Policy): void {
    if (this.#templates.length > 1 || this.#templates[0]?.isList) refuseSeveralKeys(policy);
  }

  /** Returns a promise only for a key function. `self` is its `this`. */
  build(args: Args, policy: Policy, self?: unknown): string[] | Promise<string[]> {
    if (this.#function) return this.#call(args, policy, self);
    const first = this.#templates[0]!;
    if (this.#templates.length === 1 && !first.isList) return [first.key(args)];
    return distinctKeys(this.#expand(args), this.name!);
  }

  async #call(args: Args, policy: Policy, self: unknown): Promise<string[]> {
    const keys = literalKeys(await this.#function!.apply(self, args), FUNCTION_RESULT);
    if (keys.length === 1 || policy.kind !== 'fenced') return keys;
    throw keyError(`${FUNCTION_RESULT} is several keys, and fencing takes one`);
  }

  *#expand(args: Args): Generator<string> {
    for (const template of this.#templates) yield* template.keys(args);
  }
}
