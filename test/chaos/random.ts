import { createHash } from 'node:crypto';

/** A xorshift stream. Each label gives its own, so that timing cannot reorder the draws. */
export class Random {
  #state: number;

  constructor(...labels: (string | number)[]) {
    this.#state = createHash('sha256').update(labels.join(' ')).digest().readInt32BE() || 1;
  }

  /** An integer from `low` up to, not including, `high`. */
  between(low: number, high: number) {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return low + Math.floor(((this.#state >>> 0) / 2 ** 32) * (high - low));
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length)]!;
  }

  shuffle<T>(items: readonly T[]) {
    const rest = [...items];
    return items.map(() => rest.splice(this.between(0, rest.length), 1)[0]!);
  }
}
