import { expect } from 'chai';
import fc from 'fast-check';
import { isLockError } from '../../src/index.js';
import { Template } from '../../src/keys/template.js';
import { compile, keysOf } from './support.js';

const forMethod = (template: string) => new Template(template, { args: (args) => args });

const expressions = [
  ...['#orderId', '#dto', '#invoice', '#general', '#p1', ' "#orderId" ', '#root.args[2].id'],
  ...["#user.id + ':pay'", "'order:'+#dto?.getId()", "'mail:'.concat(#dto.mail)", "'default'"],
  ...["#{'order:' + #id}", "T(String).format('order:%s', #id)", "(#a + 1) + ':x'"],
  "#dto.id > 0 ? #dto.id : 'new'",
  ...['order:${invoice}', 'order:${req.query.id}', '${body.id + 1}', '<body.a>:${user}'],
];

const fixedKeys = [
  ...['order#42.7', 'com.shop.OrderServiceupdate#42', 'order#orderId', 'com.shop.Orders#payAll'],
  ...['chat:#email', 'chat:#general', '#1', 'c#+f#', 'issue #12', "o'brien", "'tis", 'a+b'],
  ...['{shop}:all', 'cart#{shop}', 'price:$5', 'chat:#node.js', '"all"', 'Orders.concat(all)'],
];

describe("Java's key expressions, and text that nothing has interpolated", () => {
  for (const expression of expressions) {
    it(`are refused at set-up, with an example: ${expression}`, () => {
      expect(() => compile(expression))
        .to.throw(/one fixed key.*looks like <body.id>.*function/)
        .with.property('code', 'LOCK_CONFIG_INVALID');
      expect(() => forMethod(expression)).to.throw('looks like <args[0].id>');
    });
  }

  it('are refused among several templates', () => {
    expect(() => compile(['cart:<user.id>', '#userId'])).to.throw('"#userId" is an expression');
  });

  it('are not confused with other text that has a # in it', () => {
    for (const key of fixedKeys) expect(keysOf(key, {})).to.eql([key]);
    const body = { id: 42, 'a:#id': 7 };
    expect(keysOf("order#<body.id>.<body['a:#id']>", { body })).to.eql(['order#42.7']);
    expect(keysOf('#order:<body.id>', { body })).to.eql(['#order:42']);
  });

  it('give no other error than a set-up error, however they are mangled', () => {
    const pieces = ['#id', '#a', '.b', "'x'", "'", ' + ', '#{', '${', '}', ':', '[0]', '.concat('];
    const mangled = fc.array(fc.constantFrom(...pieces, ')', '?', '"', '.getId()', '<body.a>'));
    const property = fc.property(mangled, (parts) => {
      try {
        compile(parts.join('') || 'x');
      } catch (error) {
        expect(isLockError(error) && error.code).to.equal('LOCK_CONFIG_INVALID');
      }
    });
    fc.assert(property, { seed: 7, numRuns: 3000 });
  });
});
