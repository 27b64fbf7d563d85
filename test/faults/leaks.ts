import { createHook } from 'node:async_hooks';
import { Session } from 'node:inspector';

/** Records the timers made from now on. The tests' own come from `timers/promises`, unrecorded. */
export function watchTimers() {
  const real = { setTimeout, setInterval };
  const timers = new Set<{ _destroyed: boolean; _onTimeout: unknown }>();
  const forgetEnded = () => timers.forEach((timer) => timer._destroyed && timers.delete(timer));
  // Or the record itself would count as a leak.
  const sweep = setInterval(forgetEnded, 20);
  for (const [name, start] of Object.entries(real)) {
    Reflect.set(globalThis, name, (...args: unknown[]) => {
      const timer = Reflect.apply(start, globalThis, args);
      timers.add(timer);
      return timer;
    });
  }
  // The store's own timers go past the globals, so that fake timers cannot stop them.
  const hook = createHook({
    init(_id, type, _trigger, timer) {
      const stack = type === 'Timeout' ? new Error().stack! : '';
      // A heartbeat goes on until its locker closes, and a verdict is kept for a period.
      if (stack.includes('real-time') && !stack.includes('liveness')) timers.add(timer as never);
    },
  }).enable();
  return {
    /** The code of each timer that has yet to fire. */
    pending() {
      forgetEnded();
      return Array.from(timers, (timer) => String(timer._onTimeout));
    },
    stop() {
      hook.disable();
      clearInterval(sweep);
      Object.assign(globalThis, real);
    },
  };
}

const session = new Session();
session.connect();

/** A session with this very thread answers before `post` returns. */
function post<Reply>(method: string, params: object) {
  let reply!: Reply;
  session.post(method, params, (_, result) => (reply = result as Reply));
  return reply;
}

const slot = globalThis as { inspected?: unknown };

/** Only the inspector can read `#private` fields. */
function privateFields(object: object) {
  type Remote = { objectId?: string };
  slot.inspected = object;
  const evaluation = { expression: 'inspected', objectGroup: 'leaks' };
  const { result } = post<{ result: Remote }>('Runtime.evaluate', evaluation);
  const { privateProperties = [] } = post<{
    privateProperties?: { name: string; value?: Remote }[];
  }>('Runtime.getProperties', { objectId: result.objectId, ownProperties: true });
  const fields = privateProperties.flatMap(({ name, value }): [string, unknown][] => {
    if (!value?.objectId) return [];
    const functionDeclaration = 'function () { inspected = this; }';
    post('Runtime.callFunctionOn', { objectId: value.objectId, functionDeclaration });
    return [[name, slot.inspected]];
  });
  post('Runtime.releaseObjectGroup', { objectGroup: 'leaks' });
  delete slot.inspected;
  return fields;
}

/** Kept on purpose, one for each server or process. */
const POOLS = ['#connections', '#servers', '#heartbeats', '#spared'];

/** The path to each Map and Set inside a locker that is not empty. */
export function entriesLeft(value: unknown, path = 'locker', seen = new Set()): string[] {
  if (typeof value !== 'object' || !value || seen.has(value) || 'isCluster' in value) return [];
  seen.add(value);
  if (value instanceof Map || value instanceof Set) return value.size > 0 ? [path] : [];
  return [...Object.entries(value), ...privateFields(value)]
    .filter(([name]) => !POOLS.includes(name))
    .flatMap(([name, field]) => entriesLeft(field, `${path}.${name}`, seen));
}
