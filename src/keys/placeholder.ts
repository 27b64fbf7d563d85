import { isDate } from 'node:util/types';
import { configError, keyError } from '../errors.js';
import { isForm, refuseAbsentBody, refuseRawBody, type Headers } from './body.js';
import { filters, type Filter } from './filters.js';
import { lookUp, lookUpEach, type Reading } from './lookup.js';
import { toKeyText } from './names.js';
import { parsePath, type Step } from './path.js';
import { asSent, type Spelling } from './uuid.js';

/** Where placeholders read from: for each source's name, how to get it from a request or a call. */
export type Sources<Input> = Readonly<Record<string, (input: Input) => unknown>>;

const FROM_APPLICATION = new Set(['user', 'state', 'args']);
/** Sources that are never a single value, and so can be used whole only under `|fingerprint`. */
const COLLECTIONS = new Set(['params', 'query', 'args']);
/** The ends of the names of headers that carry a credential. Other tokens name a request or a device. */
const SECRET_ENDINGS = [
  '(authorization|authentication|auth|cookie|password|secret|jwt|jwt-assertion)',
  '(api|access|auth|secret|private|subscription|functions|master|rapidapi)-?key',
  '(api|access|auth|refresh|id|session|security|private|bearer|vault|csrf|xsrf)-?token',
  '(secret|gitlab|github)-?token',
];
const SECRET_HEADER = new RegExp(`(^|-)(${SECRET_ENDINGS.join('|')})$|^(x-)?token$`);
const HASHING_FILTERS = new Set(['sha256', 'fingerprint']);

/** One `<path|filter>` of a key template. */
export class Placeholder<Input> {
  /** The placeholder as it was written, for messages. */
  readonly label: string;
  readonly source: string;
  readonly steps: readonly Step[];
  /** Identifies the list that the path's last `[*]` runs over. It is '' if there is no `[*]`. */
  readonly list: string;
  /** Whether its text is a hash, which does not show the value. */
  readonly isHashed: boolean;
  readonly isFingerprinted: boolean;
  readonly #root: (input: Input) => unknown;
  readonly #headers: (input: Input) => Headers;
  readonly #reading: Reading<Input>;
  readonly #filters: Filter[];

  constructor(text: string, sources: Sources<Input>) {
    this.label = `<${text}>`;
    const [path = '', ...filterNames] = text.split('|').map((part) => part.trim());
    const [first, ...steps] = parsePath(path);
    const source = (this.source = first!.text);
    if (!Object.hasOwn(sources, source)) {
      throw this.#mistake(`it must start with one of ${Object.keys(sources).join(', ')}.`);
    }
    if (steps.length === 0) this.#checkWholeSource(filterNames);
    this.steps = source === 'headers' ? this.#headerSteps(steps) : steps;
    this.isHashed = filterNames.some((name) => HASHING_FILTERS.has(name));
    this.isFingerprinted = filterNames.includes('fingerprint');
    const toLastEach = steps.slice(0, steps.findLastIndex(({ type }) => type === 'each') + 1);
    this.list = toLastEach.length > 0 ? JSON.stringify([first, toLastEach]) : '';
    this.#root = sources[source]!;
    this.#headers = (input) => sources.headers?.(input) as Headers;
    this.#reading = {
      subject: this.label,
      readsInherited: FROM_APPLICATION.has(source),
      isQueryOrForm: (input) =>
        source === 'query' || (source === 'body' && isForm(this.#headers(input))),
    };
    this.#filters = filterNames.map((name) => this.#filterNamed(name));
    if (this.#filters.length === 0) this.#filters.push((value) => toKeyText(value, this.label));
  }

  /** For a key that reaches Redis as text. */
  refuseBareSecret(): void {
    if (this.source !== 'headers' || this.isHashed) return;
    if (!SECRET_HEADER.test(this.steps[0]!.text.replaceAll('_', '-'))) return;
    throw this.#mistake('it would put a secret in Redis and in logs. Add |sha256.');
  }

  read(input: Input, spell: Spelling = asSent): string {
    return this.#toText(this.valueIn(input), spell);
  }

  /** The value before any filter. */
  valueIn(input: Input): unknown {
    const root = this.#rootOf(input);
    const value = lookUp(root, this.steps, this.#reading, input);
    // Used whole, every unread body would have the same fingerprint.
    if (value === undefined || value === root) this.#checkBodyIsThere(root, input);
    return value;
  }

  /** Whether the input has no value at this path. */
  isAbsent(input: Input): boolean {
    const root = this.#rootOf(input);
    // A body that was sent and not parsed may well have the value.
    if (this.#headers(input)?.['content-type']) this.#checkBodyIsThere(root, input);
    return (lookUp(root, this.steps, this.#reading, input) ?? null) === null;
  }

  /** Whether the body, the user or the value in `state` is missing as a whole. */
  awaitsMiddleware(input: Input): boolean {
    const root = this.#root(input);
    if (this.source !== 'state') return root === undefined;
    return (root as Record<string, unknown> | undefined)?.[this.steps[0]!.text] === undefined;
  }

  *readEach(input: Input, spell: Spelling): Generator<string> {
    const root = this.#rootOf(input);
    this.#checkBodyIsThere(root, input);
    for (const value of lookUpEach(root, this.steps, this.#reading, input)) {
      yield this.#toText(value, spell);
    }
  }

  #rootOf(input: Input): unknown {
    const root = this.#root(input);
    if (this.source === 'body' && this.steps.length > 0) refuseRawBody(root, this.label);
    return root;
  }

  #checkBodyIsThere(root: unknown, input: Input): void {
    if (this.source === 'body') refuseAbsentBody(root, this.#headers(input), this.label);
  }

  #toText(value: unknown, spell: Spelling): string {
    let result = isDate(value) ? this.#dateText(value) : value;
    if (typeof result === 'string') result = spell(result);
    for (const filter of this.#filters) result = filter(result, this.label, spell);
    return result as string;
  }

  /** In UTC, so that instances in all time zones build the same key. */
  #dateText(date: Date): string {
    if (Number.isNaN(date.getTime())) throw keyError(`${this.label} is not a valid date`);
    return date.toISOString();
  }

  #filterNamed(name: string): Filter {
    const filter = filters.get(name);
    if (filter) return filter;
    throw this.#mistake(`there is no filter "${name}". Use ${[...filters.keys()].join(', ')}.`);
  }

  #checkWholeSource([firstFilter]: string[]): void {
    if (this.source === 'state') throw this.#mistake('name one value in state.');
    if (!COLLECTIONS.has(this.source) || firstFilter === 'fingerprint') return;
    throw this.#mistake(`name one value in ${this.source}, or hash all of it with |fingerprint.`);
  }

  #headerSteps([header, ...rest]: Step[]): Step[] {
    if (header?.type !== 'property') throw this.#mistake('name one header.');
    return [{ type: 'property', text: header.text.toLowerCase() }, ...rest];
  }

  #mistake(advice: string): Error {
    return configError(`${this.label} in a key template: ${advice}`);
  }
}
