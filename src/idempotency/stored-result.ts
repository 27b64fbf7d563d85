// The result of a function as text, from which an equal result can be made. This is a stored format.
import { isDeepStrictEqual, types } from 'node:util';
import { deserialize, serialize } from 'node:v8';

type KeptAsItIs = Date | RegExp | ArrayBuffer | ArrayBufferView;
type NotData = symbol | ((...args: never[]) => unknown);

/** A stored result. It has no methods, and a value with `toJSON` is what that method returned. */
export type Replayed<Value> = unknown extends Value
  ? Value
  : Value extends KeptAsItIs | string | number | bigint | boolean | null | undefined | void
    ? Value
    : Value extends NotData
      ? undefined
      : Value extends { toJSON(): infer Json }
        ? Replayed<Json>
        : Value extends ReadonlyMap<infer Key, infer Item>
          ? Map<Replayed<Key>, Replayed<Item>>
          : Value extends ReadonlySet<infer Item>
            ? Set<Replayed<Item>>
            : Value extends readonly unknown[]
              ? ReplayedList<Value>
              : { [Name in keyof Value as DataName<Name, Value[Name]>]: Replayed<Value[Name]> };

/** An array is not mapped as a tuple is, or the compiler would never finish a recursive JSON type. */
type ReplayedList<List extends readonly unknown[]> = number extends List['length']
  ? Replayed<List[number]>[]
  : { [Index in keyof List]: Replayed<List[Index]> };

type DataName<Name, Field> = Name extends symbol
  ? never
  : unknown extends Field
    ? Name
    : [Field] extends [NotData]
      ? never
      : Name;

/** One JSON object. A reader of format 2 knows only `result`, so that is there if it can be. */
interface Stored {
  readonly result?: unknown;
  /** The result in the format of `v8.serialize`, as base64, if JSON would change it. */
  readonly v8?: string;
}

export interface EncodedResult {
  /** A JSON object, as well-formed text without a NUL character. */
  readonly text: string;
  /** The bytes that count against `maxBytes`. */
  readonly size: number;
}

/** Throws an error that names the cause if the result is over `maxBytes`, or cannot be copied. */
export function encodeResult(result: unknown, maxBytes = Infinity): EncodedResult {
  const data = toData(result, new Map());
  const json = toJson(data);
  const jsonSize = json === undefined ? Infinity : Buffer.byteLength(json);
  const viaJson: unknown =
    json !== undefined && jsonSize <= maxBytes ? JSON.parse(json) : undefined;
  if (viaJson !== undefined && isDeepStrictEqual(viaJson, data)) {
    return { text: `{"result":${json}}`, size: jsonSize };
  }
  const bytes = serialize(data);
  // V8 writes some text and numbers at over twice their size in JSON, which must not lose a result.
  const size = bytes.length > 3 * jsonSize ? bytes.length : Math.min(bytes.length, jsonSize);
  if (size > maxBytes) throw new RangeError(`The result is over maxBytes, ${maxBytes}.`);
  const stored: Stored = { result: viaJson, v8: bytes.toString('base64') };
  return { text: JSON.stringify(stored), size };
}

/** Throws if a newer version of Node wrote the text in a format that this one cannot read. */
export function decodeResult(text: string): unknown {
  const { result, v8 } = JSON.parse(text) as Stored;
  return v8 === undefined ? result : deserialize(Buffer.from(v8, 'base64'));
}

function toJson(data: unknown): string | undefined {
  try {
    return JSON.stringify(data);
  } catch {
    // A BigInt or a cycle has no JSON form.
    return undefined;
  }
}

/**
 * Copies the data out of a value. Left to itself, `v8.serialize` refuses a whole result for one
 * method, and stores the inside of an ORM's model, with the fields that its `toJSON` hides.
 */
function toData(value: unknown, copies: Map<object, unknown>): unknown {
  if (isNotData(value)) return undefined;
  if (typeof value !== 'object' || value === null || isKeptAsItIs(value)) return value;
  if (copies.has(value)) return copies.get(value);
  const { toJSON } = value as { toJSON?: unknown };
  const shown: unknown = typeof toJSON === 'function' ? toJSON.call(value) : value;
  const copyOf = (item: unknown): unknown => toData(item, copies);
  const register = <Copy>(copy: Copy): Copy => (copies.set(value, copy), copy);
  if (shown !== value) return register(copyOf(shown));

  if (Array.isArray(value)) {
    const copy = register<unknown[]>([]);
    for (const item of value) copy.push(copyOf(item));
  } else if (types.isMap(value)) {
    const copy = register(new Map());
    for (const [key, item] of value) copy.set(copyOf(key), copyOf(item));
  } else if (types.isSet(value)) {
    const copy = register(new Set());
    for (const item of value) copy.add(copyOf(item));
  } else {
    const copy = register({});
    for (const [name, field] of fieldsOf(value)) {
      // An assignment would take a field named __proto__ for the prototype.
      if (!isNotData(field)) Object.defineProperty(copy, name, { ...FIELD, value: copyOf(field) });
    }
  }
  return copies.get(value);
}

const FIELD = { enumerable: true, writable: true, configurable: true };

function isNotData(value: unknown): boolean {
  return typeof value === 'function' || typeof value === 'symbol';
}

function isKeptAsItIs(value: object): boolean {
  const { isDate, isRegExp, isArrayBuffer, isArrayBufferView } = types;
  return isDate(value) || isRegExp(value) || isArrayBuffer(value) || isArrayBufferView(value);
}

/** Throws for an instance whose data is not in its fields, because the copy would lack that data. */
function fieldsOf(object: object): [string, unknown][] {
  const fields = Object.entries(object);
  if (types.isNativeError(object)) {
    return [['name', object.name], ['message', object.message], ...fields];
  }
  const classes = classPrototypes(object);
  // pg's interval has a field for each unit that is not zero.
  const showsData = fields.length > 0 || 'toPostgres' in object;
  if (classes.length === 0 || (showsData && !classes.some(hasGetter))) return fields;
  throw new TypeError(
    `The result has an instance of ${object.constructor?.name || 'a class'}, which hides its data ` +
      'and has no toJSON. Return plain data.',
  );
}

/** The prototypes of an object, without the root one that every plain object has. */
function classPrototypes(object: object): object[] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  if (prototype === null || Object.getPrototypeOf(prototype) === null) return [];
  return [prototype, ...classPrototypes(prototype)];
}

function hasGetter(prototype: object): boolean {
  return Object.values(Object.getOwnPropertyDescriptors(prototype)).some((each) => 'get' in each);
}
