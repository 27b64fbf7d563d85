import { configError, keyError } from '../errors.js';
import { findAccident, refuseAccident } from '../keys/accidents.js';
import { checkKeyLength, scopedKey, toKeyText } from '../keys/names.js';
import type { Placeholder, Sources } from '../keys/placeholder.js';
import { Template } from '../keys/template.js';
import type { IdempotencyOptions } from './options.js';

const HEADER = 'the Idempotency-Key header';
/** A string of RFC 9651, in which a backslash escapes a quote or a backslash. */
const QUOTED = /^"((?:[^"\\]|\\["\\])*)"$/;
const WELL_FORMED = /^[\x20-\x7e]{1,255}$/;
const NEEDS_SCOPE =
  "idempotent needs a scope, such as '<user.id>', so that nobody gets another's response. " +
  'Fixed text shares the keys among all callers.';

/** A list for a template whose text is ambiguous. Undefined if an optional value is absent. */
type Value = string | string[] | undefined;
type Reader<Subject> = (subject: Subject) => Value | Promise<Value>;

/** Works out the name of a request's record, from its scope and its idempotency key. */
export class RequestKey<Subject> {
  readonly placeholders: Placeholder<[Subject]>[] = [];
  /** Whether a request without a body has no key, and needs none. */
  readonly isOptionalInBody: boolean;
  readonly #sources: Sources<[Subject]>;
  readonly #scope: Reader<Subject>;
  readonly #key: Reader<Subject>;

  constructor(sources: Sources<[Subject]>, options: IdempotencyOptions<Subject>) {
    const { scope, key, required = true } = options;
    if (scope === undefined) throw configError(NEEDS_SCOPE);
    this.#sources = sources;
    this.#scope = this.#compile('scope', scope, true);
    const ofScope = this.placeholders.length;
    this.#key = key ? this.#compile('key', key, required) : this.#headerReader(required);
    this.isOptionalInBody =
      !required && this.placeholders.slice(ofScope).some(({ source }) => source === 'body');
  }

  /** Undefined if the request has no key, and needs none. */
  async of(subject: Subject): Promise<string | undefined> {
    const key = await this.#key(subject);
    return key === undefined ? undefined : scopedKey((await this.#scope(subject))!, key);
  }

  #compile(
    option: 'scope' | 'key',
    given: string | ((subject: Subject) => unknown),
    required: boolean,
  ): Reader<Subject> {
    if (typeof given === 'function') {
      const label = `the ${option} function's result`;
      return async (subject) => {
        const value = await given(subject);
        if (!required && (value === undefined || value === null)) return undefined;
        return refuseAccident(checkKeyLength(toKeyText(value, label), label), label);
      };
    }
    const template = new Template(given, this.#sources);
    if (template.isList) throw configError(`${option} of idempotent is one value. Drop the [*].`);
    const { placeholders } = template;
    this.placeholders.push(...placeholders);
    const texts = given.split(/<[^<>]*>/);
    const word = findAccident(texts.join('0'));
    if (word) throw configError(`${option} of idempotent has "${word}" in the place of a value.`);
    const separators = texts.slice(1, -1);
    return (subject) => {
      if (!required && placeholders.some((each) => each.isAbsent([subject]))) return undefined;
      const text = template.key([subject]);
      for (const each of placeholders) checkValue(each, subject);
      // Under '<user.org>:<user.id>', the user 'a:b' with 'c' has the same text as 'a' with 'b:c'.
      const values = separators.map((_, index) => placeholders[index]!.read([subject]));
      // Where there is no separator, every value includes ''.
      const isAmbiguous = values.some((value, at) => value.includes(separators[at]!.charAt(0)));
      return isAmbiguous ? [text, ...values] : text;
    };
  }

  #headerReader(required: boolean): Reader<Subject> {
    return (subject) => {
      const headers = this.#sources.headers!([subject]) as Record<string, string | undefined>;
      const value = headers['idempotency-key'];
      if (value !== undefined) return refuseAccident(parseHeader(String(value)), HEADER);
      if (required) throw keyError(`${HEADER} is missing`);
      return undefined;
    };
  }
}

/** Looks at the value before its filters, which could hide an accident or make one of "Null". */
function checkValue<Subject>(placeholder: Placeholder<[Subject]>, subject: Subject): void {
  const value = placeholder.valueIn([subject]);
  if (typeof value !== 'string') return;
  // What is hashed may be a whole document or a Cookie header, in which any word can stand.
  const isFreeText = placeholder.isHashed && /[=\s{]/.test(value) && findAccident(value) !== value;
  if (!isFreeText) refuseAccident(value, placeholder.label);
}

/** The IETF draft quotes the key, and Stripe's clients do not. Both forms are the same key. */
function parseHeader(header: string): string {
  // A client's retry code can add the header once more at each attempt, and Node joins the copies.
  const copies = new Set(header.split(', '));
  const value = copies.size === 1 ? [...copies][0]! : header;
  const key = value.startsWith('"') ? QUOTED.exec(value)?.[1]?.replace(/\\(.)/g, '$1') : value;
  if (key !== undefined && WELL_FORMED.test(key)) return key;
  throw keyError(`${HEADER} must be 1 to 255 printable ASCII characters, bare or in quotes`);
}
