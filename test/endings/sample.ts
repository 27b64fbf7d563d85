import type { Random } from '../chaos/random.js';
import { AXES, AXIS_NAMES, type Axis, type Cell, type Pattern } from './axes.js';
import { isPossible } from './gaps.js';

export const PAIRS = AXIS_NAMES.flatMap((a, i) => AXIS_NAMES.slice(i + 1).map((b) => [a, b]));

/** Draws cells from the part of the table that `filter` selects. */
export class Sampler {
  constructor(
    readonly random: Random,
    readonly filter: Pattern = {},
  ) {}

  /** Cells among which each group of axes has every possible combination of its values. */
  cover(groups: Axis[][]) {
    const wanted = groups.flatMap((axes) =>
      this.combinations(axes).map((values) => ({ values, key: keyOf(axes, values) })),
    );
    const missing = new Set(wanted.map(({ key }) => key));
    const gain = (cell: Partial<Cell>, axis: Axis) =>
      groups.filter((axes) => axes.includes(axis) && missing.has(keyOf(axes, cell))).length;
    const cells: Cell[] = [];
    for (const { values, key } of wanted) {
      if (!missing.has(key)) continue;
      const cell = this.#complete(values, gain)!;
      for (const axes of groups) missing.delete(keyOf(axes, cell));
      cells.push(cell);
    }
    return cells;
  }

  /** The combinations of values that some cell has on these axes. */
  combinations(axes: Axis[]) {
    let all: Partial<Cell>[] = [{}];
    for (const axis of axes) all = all.flatMap((values) => this.#extend(values, axis));
    return all.filter((values) => this.#complete(values));
  }

  /** Undefined if the filter selects no cell. */
  any() {
    return this.#complete({});
  }

  #extend(cell: Partial<Cell>, axis: Axis): Partial<Cell>[] {
    const values: readonly string[] = this.filter[axis] ?? AXES[axis];
    return values.map((value) => ({ ...cell, [axis]: value })).filter(isPossible);
  }

  /** Fills the open axes with the values that gain most, and goes back from a dead end. */
  #complete(
    cell: Partial<Cell>,
    gain?: (cell: Partial<Cell>, axis: Axis) => number,
  ): Cell | undefined {
    const open = AXIS_NAMES.filter((axis) => !cell[axis]);
    if (open.length === 0) return cell as Cell;
    const choices = this.random
      .shuffle(open)
      .map((axis) => ({ axis, cells: this.#extend(cell, axis) }));
    if (choices.some(({ cells }) => cells.length === 0)) return undefined;
    const { axis, cells } = choices[0]!;
    const ranked = this.random
      .shuffle(cells)
      .map((next) => ({ next, gain: gain?.(next, axis) ?? 0 }));
    for (const { next } of ranked.sort((a, b) => b.gain - a.gain)) {
      const whole = this.#complete(next, gain);
      if (whole) return whole;
    }
  }
}

export function keyOf(axes: Axis[], cell: Partial<Cell>) {
  return axes.map((axis) => `${axis}=${cell[axis]}`).join(' ');
}
