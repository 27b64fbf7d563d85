import { createLocker, type Locker, type LockerOptions } from '../../../src/index.js';
import { cooldown, fencing } from './cooldown-and-fencing.js';
import { everyKind } from './every-kind.js';
import { KINDS, type Instances } from './harness.js';
import { records } from './records.js';
import { severalKeys } from './several-keys.js';
import { sharedKinds } from './shared-kinds.js';
import { unknownOutcome } from './unknown-outcome.js';
import { writersTurn } from './writers-turn.js';

/** What every store must do. `stores` has one entry where both instances must be the same locker. */
export function contract(stores: () => LockerOptions[]) {
  const open: Locker[] = [];
  let applications = 0;
  const instances: Instances = (options) => {
    const sysCode = `app${applications++}`;
    const lockers = stores().map((store) => createLocker({ ...store, sysCode, ...options }));
    open.push(...lockers.map((locker) => locker.on('lost', () => {})));
    return [lockers[0]!, lockers.at(-1)!];
  };
  afterEach(() => Promise.all(open.splice(0).map((locker) => locker.close({ drainMs: 0 }))));

  for (const [name, holder, rival] of KINDS) {
    describe(`a ${name} lock`, () => everyKind(instances, holder, rival));
  }
  describe('shared kinds', () => sharedKinds(instances));
  describe("a writer's turn", () => writersTurn(instances));
  describe('several keys', () => severalKeys(instances));
  describe('a record', () => records(instances));
  describe('an unknown outcome', () => unknownOutcome(instances));
  describe('a cooldown', () => cooldown(instances));
  describe('a fencing token', () => fencing(instances));
}
