import { distinctKeys, literalKeys } from './names.js';
import type { Placeholder, Sources } from './placeholder.js';
import { Template } from './template.js';
import { withLowerUuids, type Spelling } from './uuid.js';

export const FUNCTION_RESULT = "the key function's result";

/** A `key` option, compiled: one template, several, or a function. */
export class KeyBuilder<Args extends unknown[]> {
  /** The templates as they were written, or '' for a function. */
  readonly written: string;
  /** Whether the templates can give more than one key, the spellings of a UUID counting as one. */
  readonly isSeveral: boolean;
  readonly placeholders: Placeholder<Args>[];
  readonly #templates: Template<Args>[];
  readonly #function: ((...args: Args) => unknown) | undefined;

  constructor(
    key: string | readonly string[] | ((...args: Args) => unknown),
    sources: Sources<Args>,
  ) {
    const templates = typeof key === 'function' ? [] : [key].flat();
    this.#function = typeof key === 'function' ? key : undefined;
    this.#templates = templates.map((template) => new Template(template, sources));
    this.written = templates.join(', ');
    this.isSeveral = templates.length > 1 || this.#templates.some(({ isList }) => isList);
    this.placeholders = this.#templates.flatMap(({ placeholders }) => placeholders);
    for (const placeholder of this.placeholders) placeholder.refuseBareSecret();
  }

  /** Returns a promise only for a key function, which gets `self` as its `this`. */
  build(args: Args, self?: unknown): string[] | Promise<string[]> {
    if (this.#function) return this.#call(args, self);
    return withLowerUuids((spell) =>
      this.isSeveral
        ? distinctKeys(this.#expand(args, spell), this.written)
        : [this.#templates[0]!.key(args, spell)],
    );
  }

  async #call(args: Args, self: unknown): Promise<string[]> {
    return literalKeys(await this.#function!.apply(self, args), FUNCTION_RESULT);
  }

  *#expand(args: Args, spell: Spelling): Generator<string> {
    for (const template of this.#templates) yield* template.keys(args, spell);
  }
}
