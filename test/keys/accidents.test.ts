import { expect } from 'chai';
import fc from 'fast-check';
import { RequestKey } from '../../src/idempotency/request-key.js';
import { findAccident } from '../../src/keys/accidents.js';
import { scopedKey } from '../../src/keys/names.js';
import { rejection } from '../support/wait.js';

type Request = { user?: object; headers?: object };
const sources = {
  user: ([request]: [Request]) => request.user,
  headers: ([request]: [Request]) => ({ 'idempotency-key': 'k', ...request.headers }),
};
const nameOf = (options: object, request: Request = {}) =>
  new RequestKey<Request>(sources, { scope: 'shop', ...options }).of(request);

describe('a name that was built from a missing value', () => {
  it('is found, whatever joins it to the rest', () => {
    const missing = fc.constantFrom(undefined, null, NaN, {}, Promise.resolve(), new Date(NaN));
    const part = fc.oneof(fc.constantFrom('user', 'orgId', '租户'), fc.uuid(), fc.nat());
    const parts = fc.array(part, { maxLength: 2 });
    const sign = fc.constantFrom(...':-_/|.,#= ');
    const property = fc.property(parts, missing, parts, sign, (before, value, after, between) => {
      const text = [...before, String(value), ...after].join(between);
      expect(findAccident(text), text).to.equal(String(value));
    });
    fc.assert(property, { seed: 19, numRuns: 2000 });
    for (const text of ['userundefined', 'undefined42', 'undefined@example.com']) {
      expect(findAccident(text)).to.equal('undefined');
    }
  });

  it('is not seen in honest values', () => {
    const honest = [
      ...['nullable', 'user:nullable', 'annulled', 'Null', 'NULL', 'null7', 'nullé', 'nan', 'NaNa'],
      ...['undefinedBehaviour', 'jo.null@example.com', 'user:null@example.com', '[object]'],
      ...['V1StGXR8_NaN-jdHi6B-myT', 'msg:q3Zk/NaN+x9LmPw0aTbYc1g=='],
    ];
    expect(honest.filter(findAccident)).to.eql([]);
  });

  it('is refused as the scope or the key of idempotent, from every source', async () => {
    const attempts: [options: object, request: Request, message: string][] = [
      [{ scope: () => `user:${undefined}` }, {}, `the scope function's result has "undefined"`],
      [{ scope: () => encodeURIComponent(`user:${null}`) }, {}, 'has "null"'],
      [{ key: async () => `${{}}:1` }, {}, `the key function's result has "[object Object]"`],
      [{ scope: '<user.id|lower>' }, { user: { id: 'NaN' } }, '<user.id|lower> has "NaN"'],
      [{ scope: '<user.id|sha256>' }, { user: { id: 'org:null' } }, 'has "null"'],
      [{ scope: '<user.id|sha256>' }, { user: { id: `${{}}` } }, 'has "[object Object]"'],
      [{}, { headers: { 'idempotency-key': '"pay-undefined"' } }, 'header has "undefined"'],
      [{ scope: '<user.id>' }, { user: { id: '\uFFFD\uFFFD' } }, '<user.id> was not sent as UTF-8'],
    ];
    for (const [options, request, message] of attempts) {
      const error = await rejection(nameOf(options, request));
      expect([error.code, error.status]).to.eql(['LOCK_KEY_INVALID', 400]);
      expect(error.message).to.include(message);
    }
    expect(() => nameOf({ scope: `${undefined}:<user.id>` }))
      .to.throw('scope of idempotent has "undefined"')
      .with.property('code', 'LOCK_CONFIG_INVALID');
  });

  it('leaves the names of honest records as they are', async () => {
    const user = { name: 'Null' };
    expect(await nameOf({ scope: '<user.name|lower>' }, { user })).to.equal(scopedKey('null', 'k'));
    const headers = { cookie: 'ad=undefined; sid=1', 'x-api-key': 'secret' };
    expect(await nameOf({ scope: '<headers.cookie|sha256>' }, { headers })).to.have.length(64);
    // The name of a record is a hash, so a credential in its scope needs no filter.
    const name = await nameOf({ scope: '<headers.x-api-key>' }, { headers });
    expect(name).to.equal(scopedKey('secret', 'k'));
  });
});
