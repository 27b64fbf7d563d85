import { expect } from 'chai';
import { compile } from './support.js';

const mistakes = {
  'order:<body.id': 'without its partner',
  'order:body.id>': 'without its partner',
  '<<body.id>>': 'without its partner',
  '<>': 'cannot read',
  '<body.>': 'cannot read',
  '<body.items[0>': 'cannot read',
  '<body.id^>': 'cannot read',
  '<body.id~>': 'cannot read',
  '<body.@string()>': 'cannot read',
  '<body[::0]>': 'cannot read',
  '<id>': 'must start with one of params, query, body',
  '<req.body.id>': 'must start with one of',
  '<constructor.name>': 'must start with one of',
  '<$.body.id>': 'leave out the "$."',
  '<body..id>': 'Write the full path',
  '<body.items[?(@.main)].sku>': 'scripts and filter expressions are off',
  '<body.items[(@.length-1)]>': 'scripts and filter expressions are off',
  '<body.items[-1]>': 'The last item is [-1:]',
  '<body.id|upper>': 'no filter "upper". Use int, lower, sha256',
  '<body.id|constructor>': 'no filter',
  '<body.id|>': 'no filter',
  '<query>': 'name one value in query',
  '<query|sha256>': 'hash all of it with |fingerprint',
  '<state|fingerprint>': 'name one value in state',
  '<headers|fingerprint>': 'name one header',
  '<headers>': 'name one header',
  '<headers.*>': 'name one header',
  '<headers[cookie,host]>': 'name one header',
  '<headers.Authorization>': 'Add |sha256',
  "<headers['cookie']|lower>": 'Add |sha256',
  '<headers.proxy-authorization>': 'Add |sha256',
  '<body.a[*]>:<body.b[*]>': 'two lists',
  '#dto.queryCondition.id': 'would be one fixed key',
  "'order:' + #id": 'would be one fixed key',
  'order:${body.id}': 'would be one fixed key',
};

describe('a mistake in a key template', () => {
  for (const [template, advice] of Object.entries(mistakes)) {
    it(`throws at set-up: ${template}`, () => {
      expect(() => compile(template))
        .to.throw(advice)
        .with.property('code', 'LOCK_CONFIG_INVALID');
    });
  }
});

describe('a header in a key template', () => {
  it('needs a hash if it usually carries a credential', () => {
    const names = [
      ...['X-API-Key', 'api-key', 'apikey', 'x_api_key', 'x-goog-api-key', 'x-auth-token', 'token'],
      ...['x-access-token', 'private-token', 'x-amz-security-token', 'x-csrf-token'],
      ...['ocp-apim-subscription-key', 'cf-access-jwt-assertion', 'x-forwarded-authorization'],
      ...['x-client-secret', 'x-session-token', 'x-gitlab-token', 'x-rapidapi-key'],
    ];
    for (const name of names) {
      expect(() => compile(['a', `<headers.${name}>`]), name).to.throw('Add |sha256');
      compile(`<headers.${name}|sha256>`);
    }
  });

  it('needs none if it only names something', () => {
    const names = [
      'idempotency-key',
      'x-idempotency-token',
      'x-api-key-id',
      'x-author',
      'x-paid-token',
    ];
    for (const name of names) expect(() => compile(`<headers.${name}>`)).not.to.throw();
  });
});
