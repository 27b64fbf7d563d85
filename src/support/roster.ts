export interface Member {
  /** The roster's own note of where the member is. */
  rosterIndex: number;
}

/**
 * An unordered set for members that come and go by the thousand. V8 links each outgrown table of
 * a Set to the next, so one old table keeps every later member alive through minor collections.
 * With Sets, a lock takes about 30% more CPU at 64 callers.
 */
export class Roster<Item extends Member> {
  readonly #items: Item[] = [];

  get size(): number {
    return this.#items.length;
  }

  add(item: Item): void {
    item.rosterIndex = this.#items.push(item) - 1;
  }

  /** Once for each `add`. */
  delete(item: Item): void {
    const last = this.#items.pop()!;
    if (last === item) return;
    this.#items[item.rosterIndex] = last;
    last.rosterIndex = item.rosterIndex;
  }

  snapshot(): Item[] {
    return [...this.#items];
  }
}
