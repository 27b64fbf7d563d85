import { createHash } from 'node:crypto';
import { expect } from 'chai';
import fc from 'fast-check';
import { requestFingerprint } from '../../src/idempotency/request-fingerprint.js';

const bodyless = { method: 'POST', requestBody: 'none', header: () => undefined } as const;
const of = (target: string) => requestFingerprint(bodyless, target, undefined);
const escaped = (bytes: Uint8Array) => Buffer.from(bytes).toString('hex').replace(/../g, '%$&');

describe('the fingerprint of a URL', () => {
  it('tells all bytes apart, in a name, a value and a path', () => {
    const bytes = fc.uint8Array({ min: 0x7e, minLength: 1, maxLength: 3 }).map(escaped);
    const place = fc.constantFrom('/?to=*', '/?*=1', '/*', '/?a=%EF%BF%BD&to=%*', '/?to=é%zz*');
    const property = fc.property(place, bytes, bytes, (target, one, other) => {
      fc.pre(one !== other);
      expect(of(target.replace('*', one))).not.to.equal(of(target.replace('*', other)));
    });
    fc.assert(property, { seed: 19, numRuns: 1000 });
    const targets = ['%D5%C5%C8%FD', '%C0%EE%CB%C4', '%25D5%25C5%25C8%25FD', '%EF%BF%BD'.repeat(4)];
    expect(new Set(targets.map((to) => of(`/?to=${to}`))).size).to.equal(4);
  });

  it('ignores the order of names, also where the bytes are not UTF-8', () => {
    expect(of('/?to=%D5%C5&a=1')).to.equal(of('/?a=1&to=%D5%C5'));
  });

  it('is the hash of the decoded query for every text in UTF-8, as in format 2', () => {
    const text = fc.oneof(fc.string({ unit: 'binary' }), fc.constant('\uFFFD'));
    const property = fc.property(text, (to) => {
      const parts = [
        'POST',
        '/pay',
        [
          ['a', '100% b'],
          ['to', to],
        ],
      ];
      const hash = createHash('sha256').update(JSON.stringify(parts)).digest('hex');
      expect(of(`/pay?to=${encodeURIComponent(to)}&a=100%+b`)).to.equal(hash);
    });
    fc.assert(property, { seed: 19, numRuns: 300 });
  });
});
