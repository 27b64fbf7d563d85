/**
 * A Map for entries that come and go by the thousand. V8 links each outgrown table of a Map to the
 * next, so one old table keeps every later entry alive through minor collections. A fresh copy now
 * and then ends that chain. Without it, a lock takes about 15% more CPU at 64 callers.
 */
export class BusyMap<Key, Value> {
  #map = new Map<Key, Value>();
  #deletions = 0;

  get size(): number {
    return this.#map.size;
  }

  has(key: Key): boolean {
    return this.#map.has(key);
  }

  get(key: Key): Value | undefined {
    return this.#map.get(key);
  }

  /** Delete nothing while you iterate. */
  keys(): Iterable<Key> {
    return this.#map.keys();
  }

  set(key: Key, value: Value): void {
    this.#map.set(key, value);
  }

  delete(key: Key): void {
    this.#map.delete(key);
    // The copy costs less than one step for each deletion.
    if (++this.#deletions < 16 + 2 * this.#map.size) return;
    this.#deletions = 0;
    this.#map = new Map(this.#map);
  }
}
