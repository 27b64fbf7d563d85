import { configError, keyError } from '../errors.js';
import { checkKeyLength } from './names.js';
import { Placeholder, type Sources } from './placeholder.js';
import { asSent, type Spelling } from './uuid.js';

const PLACEHOLDER = /<([^<>]*)>/;
/** What is left of a JavaScript template literal that was written in ordinary quotes. */
const INTERPOLATION = /\$\{[^{}]*\}/;
/** A variable, `#{`, a quoted string or `T(`, perhaps pasted with the quotes of its Java string. */
const SPRING_START = /^[\s"(]*(?:#[A-Za-z_{]|'[^']*'|T\()/;

/** Text with placeholders, such as 'order:<body.id>', compiled once. */
export class Template<Input> {
  readonly placeholders: Placeholder<Input>[] = [];
  /** Whether the template has `[*]`, and so gives a key for each item. */
  readonly isList: boolean;
  readonly #texts: string[] = [];
  readonly #subject: string;

  constructor(template: string, sources: Sources<Input>) {
    const isSpring = SPRING_START.test(template) && !PLACEHOLDER.test(template);
    if (isSpring || INTERPOLATION.test(template)) {
      throw expressionMistake(template, 'args' in sources);
    }
    for (const [index, part] of template.split(PLACEHOLDER).entries()) {
      if (index % 2 === 1) this.placeholders.push(new Placeholder(part, sources));
      else if (!/[<>]/.test(part)) this.#texts.push(part);
      else throw mistake(template, 'has a "<" or ">" without its partner.');
    }
    const lists = new Set(this.placeholders.map(({ list }) => list).filter(Boolean));
    if (lists.size > 1)
      throw mistake(template, 'has [*] over two lists. Give each its own template.');
    this.isList = lists.size > 0;
    this.#subject = this.placeholders.map(({ label }) => label).join(' with ') || 'the template';
  }

  key(input: Input, spell: Spelling = asSent): string {
    let key = this.#texts[0]!;
    for (let i = 0; i < this.placeholders.length; i++) {
      key += this.placeholders[i]!.read(input, spell) + this.#texts[i + 1]!;
    }
    return checkKeyLength(spell(key), this.#subject);
  }

  /** One key for each item of the list. All placeholders with `[*]` read the same item. */
  *keys(input: Input, spell: Spelling): Generator<string> {
    if (!this.isList) {
      yield this.key(input, spell);
      return;
    }
    const columns = this.placeholders.map((each) =>
      each.list ? each.readEach(input, spell) : each.read(input, spell),
    );
    for (let count = 0; ; count++) {
      let key = this.#texts[0]!;
      for (const [i, column] of columns.entries()) {
        const next = typeof column === 'string' ? { value: column } : column.next();
        if ('done' in next && next.done) {
          if (count > 0) return;
          throw keyError(`${this.placeholders[i]!.label} has no item`);
        }
        key += next.value + this.#texts[i + 1]!;
      }
      yield checkKeyLength(spell(key), this.#subject);
    }
  }
}

function expressionMistake(expression: string, readsArgs: boolean): Error {
  return mistake(
    expression,
    'is an expression that reqlock does not evaluate, so it would be one fixed key. ' +
      `A placeholder looks like ${readsArgs ? '<args[0].id>' : '<body.id>'}. ` +
      'A key function can compute any key, or return this text as it is.',
  );
}

function mistake(template: string, problem: string): Error {
  return configError(`The key template ${JSON.stringify(template)} ${problem}`);
}
