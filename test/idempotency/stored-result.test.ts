import { deepStrictEqual } from 'node:assert';
import { expect } from 'chai';
import fc from 'fast-check';
import { decodeResult, encodeResult } from '../../src/idempotency/stored-result.js';

const replay = (value: unknown) => decodeResult(encodeResult(value).text);

describe('a stored result', () => {
  it('equals the first, whatever data it is', () => {
    const values = fc.anything({
      ...{ withDate: true, withMap: true, withSet: true, withBigInt: true, withTypedArray: true },
      stringUnit: 'binary',
    });
    const property = fc.property(values, fc.uint8Array(), (value, bytes) => {
      for (const result of [value, { value, bytes: Buffer.from(bytes) }]) {
        const { text } = encodeResult(result);
        expect(text.isWellFormed() && !text.includes('\0')).to.equal(true);
        expect(decodeResult(text)).to.eql(result);
      }
    });
    fc.assert(property, { seed: 19, numRuns: 500 });
  });

  it('keeps what JSON changes', () => {
    const cycle: Record<string, unknown> = { at: new Date(0) };
    cycle.self = cycle;
    const odd = JSON.parse('{"__proto__":{"isAdmin":true}}');
    for (const value of [undefined, -0, NaN, [undefined], { a: undefined }, cycle, odd, /a/g]) {
      deepStrictEqual(replay(value), value);
    }
    deepStrictEqual(replay({ bytes: Buffer.from('é') }), { bytes: Buffer.from('é') });
  });

  it('is only JSON if JSON holds all of it, and otherwise has its JSON form too', () => {
    expect(encodeResult({ id: 7 })).to.eql({ text: '{"result":{"id":7}}', size: 8 });
    expect(encodeResult(new Date(0)).text).to.match(/^{"result":"1970-01-01T00:00:00.000Z","v8":"/);
    expect(decodeResult('{"v8":"/w9EAAAAAAAAAAA="}')).to.eql(new Date(0));
  });

  it('has the fields of an instance, or what its toJSON shows, and no methods', () => {
    class Order {
      id = 7n;
      cancel = () => {};
      pay() {}
    }
    class User {
      password = 'secret';
      toJSON = () => ({ since: new Date(0) });
    }
    const error = Object.assign(new RangeError('too far'), { code: 'E_FAR' });
    const result = [new Order(), new User(), new URL('https://example.com/'), error, () => {}];
    deepStrictEqual(replay(result), [
      { id: 7n },
      { since: new Date(0) },
      'https://example.com/',
      { name: 'RangeError', message: 'too far', code: 'E_FAR' },
      undefined,
    ]);
  });

  it('is refused if its copy would lack data, or if it is too large', () => {
    class Money {
      currency = 'EUR';
      #cents = 5;
      get cents() {
        return this.#cents;
      }
    }
    for (const value of [new Money(), Promise.resolve(1), new WeakMap(), new Response('x')]) {
      expect(() => encodeResult({ value })).to.throw(`an instance of ${value.constructor.name}`);
    }
    expect(encodeResult('1234567', 9).size).to.equal(9);
    for (const value of ['12345678', Buffer.alloc(10)]) {
      expect(() => encodeResult(value, 9)).to.throw('over maxBytes, 9');
    }
  });

  it('counts as its JSON does where V8 would double its text, but a Map counts whole', () => {
    const result = { at: new Date(0), text: `’${'a'.repeat(900)}` };
    expect(decodeResult(encodeResult(result, 1000).text)).to.eql(result);
    expect(() => encodeResult(new Map([[1, result]]), 1000)).to.throw('over maxBytes');
  });
});
