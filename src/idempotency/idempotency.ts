/** What the handler of an idempotent request knows of its key. */
export interface Idempotency {
  /** A hash of the scope and the client's key. It is the same in every retry. */
  readonly key: string;
  /** A hash of the request, or '' if any request matches. */
  readonly fingerprint: string;
  /** Milliseconds for which the response is kept. */
  readonly retention: number;
}

/** A registered symbol, so that the ESM and CommonJS builds know each other's values. */
const KEEPS_FAILURES = Symbol.for('reqlock.keepsFailures');

export function makeIdempotency(fields: Idempotency, keepsFailures: boolean): Idempotency {
  // Enumerable, so that a copy with another `key` has it too.
  return keepsFailures ? Object.assign(fields, { [KEEPS_FAILURES]: true }) : fields;
}

/** Whether `value` is the `idempotency` of a route that would keep a passing failure. */
export function keepsFailures(value: object): boolean {
  return Reflect.get(value, KEEPS_FAILURES) === true;
}
