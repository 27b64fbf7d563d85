import { expect } from 'chai';
import fc from 'fast-check';
import { JSONPath } from 'jsonpath-plus';
import { isLockError } from '../../src/index.js';
import { compile, keysOrRefusal } from './support.js';

const RUNS = { seed: 1_311, numRuns: 3000 };

const scalar = fc.constantFrom('x', 'yz', 0, 7, false, '', null);
/** Few names, so that paths often hit. Through JSON, so that '__proto__' is an own property. */
const jsonOver = (names: string[], leaf: fc.Arbitrary<unknown>) => {
  const nest = (item: fc.Arbitrary<unknown>) =>
    fc.oneof(
      fc.array(item, { minLength: 1, maxLength: 3 }),
      fc.array(fc.tuple(fc.constantFrom(...names), item), { maxLength: 5 }).map(Object.fromEntries),
    );
  const inner = fc.oneof(leaf, nest(fc.oneof(leaf, leaf, nest(leaf))));
  return nest(inner).map((value) => JSON.parse(JSON.stringify(value)));
};
const stepsOver = (steps: string[]) =>
  fc.array(fc.constantFrom(...steps), { minLength: 1, maxLength: 3 });
const query = (steps: string[], json: object): unknown[] =>
  JSONPath({ path: `$${steps.join('')}`, json, eval: false });

const PLAIN = ['.a', '.a', '.b-c', "['a']", '["b-c"]', '[0]', '[0]', '[1]', '.0', '.length'];
const SELECTORS = ['[-1:]', '[:1]', '[1:2]', '[0:3:2]', '[a,b-c]', '[0,2]'];
const body = jsonOver(['a', 'b-c', '0'], scalar);

describe('a path, beside jsonpath-plus', () => {
  const isUsable = (value: unknown) => value !== '' && typeof value !== 'object';

  /** What jsonpath-plus finds, if it never enters a string and no step has several matches. */
  function expectedKeys(steps: string[], json: object) {
    for (let taken = 1; taken <= steps.length; taken++) {
      const [match, ...more] = query(steps.slice(0, taken), json);
      if (match === undefined || more.length > 0) return undefined;
      if (taken === steps.length) return isUsable(match) ? [String(match)] : undefined;
      if (typeof match === 'string') return undefined;
    }
  }

  for (const [kind, choices] of Object.entries({
    plain: PLAIN,
    selector: [...PLAIN, ...SELECTORS],
  })) {
    it(`of ${kind} steps gives its one value, or 400 where it has none`, () => {
      let found = 0;
      const property = fc.property(stepsOver(choices), body, (steps, json) => {
        const keys = keysOrRefusal(`<body${steps.join('')}>`, { body: json });
        expect(keys).to.eql(expectedKeys(steps, json));
        if (keys) found++;
      });
      fc.assert(property, RUNS);
      expect(found).to.be.above(150);
    });
  }

  it('with [*] gives all of its values, or 400 where it would skip an item', () => {
    let found = 0;
    const tail = fc.array(fc.constantFrom(...PLAIN), { maxLength: 1 });
    const property = fc.property(tail, body, (steps, json) => {
      const keys = keysOrRefusal(`<body[*]${steps.join('')}>`, { body: json });
      const items = query(['[*]'], json);
      const isWhole = items.every((item) => expectedKeys(['[0]', ...steps], [item]));
      const all = [...new Set(query(['[*]', ...steps], json).map(String))];
      expect(keys).to.eql(isWhole && items.length > 0 ? all : undefined);
      if (keys) found++;
    });
    fc.assert(property, RUNS);
    expect(found).to.be.above(150);
  });
});

describe('no input', () => {
  const ESCAPES = ['__proto__', 'constructor', 'prototype', 'toString', 'planted', '0'];
  const CODE = 'globalThis.reqlockRan=1';
  const PROTOTYPES = [Object.prototype, Array.prototype, String.prototype, Function.prototype];
  let touched = 0;

  /** Runs `check` while every built-in prototype has a property that notices being read. */
  function withTripwires(check: () => void) {
    touched = 0;
    const get = () => (touched++, 'from a prototype');
    for (const each of PROTOTYPES)
      Object.defineProperty(each, 'planted', { configurable: true, get });
    try {
      check();
    } finally {
      for (const each of PROTOTYPES) Reflect.deleteProperty(each, 'planted');
    }
    expect([touched, 'reqlockRan' in globalThis]).to.eql([0, false]);
  }

  it('reaches a prototype, or has its values or names run as a path', () => {
    const scripts = [`(${CODE})`, `?(${CODE})`, '*', '..', '0:1', 'planted,0'];
    const hostile = jsonOver([...ESCAPES.slice(0, 4), ...scripts], fc.constantFrom(...scripts));
    const steps = [
      ...ESCAPES.flatMap((name) => [`.${name}`, `['${name}']`, `[${name},planted]`]),
      ...['.name', '[*]', '[*]', '[*]', '[0:1]', '[-1:]', `['(${CODE})']`],
    ];
    const source = fc.constantFrom('body', 'query', 'user', 'state');
    const samples = fc.sample(fc.tuple(source, stepsOver(steps), hostile), RUNS);
    let found = 0;
    withTripwires(() => {
      for (const [name, path, json] of samples) {
        const before = JSON.stringify(json);
        const keys = keysOrRefusal(`<${name}${path.join('')}>`, { [name]: json }) ?? [];
        expect(scripts).to.include.members(keys);
        expect(JSON.stringify(json)).to.equal(before);
        found += keys.length;
      }
    });
    expect(found).to.be.above(100);
  });

  it('makes a template run code: it is refused at set-up, or only reads', () => {
    const pieces = [
      ...['.a', '[0]', '[*]', '[0:1]', '[a,b]', '.planted', "['", "']", '[', ']', ',', ';', ':'],
      ...['?(', '(', ')', '@', '$', '.', '^', '~', '`', CODE, `[(${CODE})]`, `[?(${CODE})]`],
    ];
    const paths = fc.sample(
      fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 4 }),
      RUNS,
    );
    let compiled = 0;
    withTripwires(() => {
      for (const path of paths) {
        const template = `<body${path.join('')}>`;
        try {
          compile(template);
        } catch (error) {
          expect(isLockError(error) && error.code, template).to.equal('LOCK_CONFIG_INVALID');
          continue;
        }
        compiled++;
        for (const json of [{ a: [{ a: 1 }] }, [{ a: 1 }]]) keysOrRefusal(template, { body: json });
      }
    });
    expect(compiled).to.be.above(100);
  });
});
