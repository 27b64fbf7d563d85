import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { keyError } from '../errors.js';
import { asSent, type Spelling } from './uuid.js';

const MAX_DEPTH = 10_000;
const MAX_VALUES = 5_000_000;
const MAX_SIZE = 64 * 1024 * 1024;
/** Text is hashed in pieces of this length, so that a large body is never copied whole. */
const PIECE_LENGTH = 16 * 1024;

/** An array or object that is partly written. An array has no `names`. */
interface Level {
  readonly values: readonly unknown[];
  readonly names: readonly string[] | undefined;
  next: number;
}

/**
 * The SHA-256, in hex, of a Buffer's bytes, or of a value's JSON text with its object keys sorted.
 * Fingerprints are stored and compared between instances, so that text must never change.
 * `subject` names the value in the error for one that is too large or is not plain data.
 * `spell` rewrites each text inside it.
 */
export function fingerprint(value: unknown, subject: string, spell: Spelling = asSent): string {
  if (value === undefined) throw keyError(`${subject} is missing`);
  return new Fingerprinter(subject, spell).digest(value);
}

class Fingerprinter {
  readonly #subject: string;
  readonly #spell: Spelling;
  /** Takes the place of the call stack, which a deeply nested body would overflow. */
  readonly #levels: Level[] = [];
  #values = 0;
  #size = 0;

  constructor(subject: string, spell: Spelling) {
    this.#spell = spell;
    this.#subject = subject;
  }

  digest(root: unknown): string {
    if (isBytes(root)) return this.#hashBytes(root);
    const hash = createHash('sha256');
    let text = this.#begin(root);
    while (this.#levels.length > 0) {
      text += this.#advance(this.#levels.at(-1)!);
      if (text.length < PIECE_LENGTH) continue;
      hash.update(text);
      text = '';
    }
    return hash.update(text).digest('hex');
  }

  /** The text of the level's next member, or its closing bracket. */
  #advance(level: Level): string {
    const { values, names } = level;
    const index = level.next++;
    if (index >= values.length) {
      this.#levels.pop();
      return names ? '}' : ']';
    }
    const name = names ? `${this.#quote(names[index]!)}:` : '';
    return (index > 0 ? ',' : '') + name + this.#begin(values[index]);
  }

  /** The text of a simple value, or the opening bracket of an array or object. */
  #begin(given: unknown): string {
    const value = hasToJson(given) && !isBytes(given) ? given.toJSON() : given;
    switch (typeof value) {
      case 'string':
        return this.#quote(this.#spell(value));
      // Unlike JSON, these spellings keep NaN, Infinity and undefined apart from null.
      case 'number':
      case 'boolean':
      case 'undefined':
        return String(value);
      case 'bigint':
        return `${value}n`;
      case 'object':
        if (value === null) return 'null';
        return isBytes(value) ? `bytes(${this.#hashBytes(value)})` : this.#open(value);
      default:
        throw this.#refuse(`contains a ${typeof value}, which has no fingerprint`);
    }
  }

  #open(container: object): string {
    if (this.#levels.length === MAX_DEPTH) {
      throw this.#refuse(`is nested more than ${MAX_DEPTH} levels deep, or contains itself`);
    }
    if (Array.isArray(container)) {
      this.#countValues(container.length);
      this.#levels.push({ values: container, names: undefined, next: 0 });
      return '[';
    }
    // A Map, a File or a class with private fields shows no properties, so all would be equal.
    if (!isPlain(container)) {
      throw this.#refuse(
        `contains ${describe(container)}, which is not plain data and has no toJSON`,
      );
    }
    const all = Object.keys(container);
    this.#countValues(all.length);
    const fields = all
      .map((name) => ({ name: this.#spell(name), value: container[name] }))
      .filter(({ value }) => value !== undefined)
      .sort((a, b) => (a.name < b.name ? -1 : 1));
    const names = fields.map(({ name }) => name);
    this.#levels.push({ values: fields.map(({ value }) => value), names, next: 0 });
    return '{';
  }

  #quote(text: string): string {
    this.#countSize(text.length);
    return JSON.stringify(text);
  }

  #hashBytes(bytes: NodeJS.ArrayBufferView | ArrayBufferLike): string {
    this.#countSize(bytes.byteLength);
    const view = ArrayBuffer.isView(bytes) ? bytes : new Uint8Array(bytes);
    return createHash('sha256').update(view).digest('hex');
  }

  #countValues(count: number): void {
    this.#values += count;
    if (this.#values <= MAX_VALUES) return;
    throw this.#refuse(`has more than ${MAX_VALUES} values, or contains itself`);
  }

  #countSize(size: number): void {
    this.#size += size;
    if (this.#size > MAX_SIZE) throw this.#refuse(`is larger than ${MAX_SIZE / 1024 / 1024} MiB`);
  }

  #refuse(problem: string): Error {
    return keyError(`${this.#subject} ${problem}`);
  }
}

export function isBytes(value: unknown): value is NodeJS.ArrayBufferView | ArrayBufferLike {
  return ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value);
}

function hasToJson(value: unknown): value is { toJSON(): unknown } {
  if (typeof value !== 'object' || value === null) return false;
  return typeof (value as { toJSON?: unknown }).toJSON === 'function';
}

/** Also true for the objects of query parsers and of Jest, which have another root prototype. */
function isPlain(object: object): object is Record<string, unknown> {
  const prototype: unknown = Object.getPrototypeOf(object);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function describe(object: object): string {
  const name: unknown = (object.constructor as { name?: unknown } | undefined)?.name;
  return typeof name === 'string' && name ? `an instance of ${name}` : 'an instance of a class';
}
