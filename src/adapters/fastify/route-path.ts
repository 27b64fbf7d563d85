import type { FastifyRequest } from 'fastify';
import { EMPTY_PARAM, segmentsOf, type RoutedPath } from '../../http/routes/routed-path.js';

type Params = Record<string, unknown>;

/** One part of a route's pattern: text, or a parameter. */
type Part = string | Param;

interface Param {
  readonly name: string;
  readonly isOptional: boolean;
  readonly sharesSegment: boolean;
}

const NAME_END = /[(\-./?]|$/;

/**
 * Rebuilds each request's path from the route that it has reached and the parameters that its
 * handler will see. So neither the router's options nor a schema that makes 7 of '007' matter.
 */
export class RoutePaths {
  readonly #prefix: string;
  readonly #mount: string[];
  readonly #patterns = new Map<string, Part[]>();

  constructor(prefix: string) {
    this.#prefix = prefix.replace(/\/$/, '');
    const parts = parse(prefix).map((part) => (typeof part === 'string' ? part : `:${part.name}`));
    this.#mount = segmentsOf(parts.join(''));
  }

  /** Undefined for a request outside the prefix. */
  of(request: FastifyRequest, pattern: string | undefined): RoutedPath | undefined {
    // A request that has no route goes to the not-found handler, which may do real work.
    const url = pattern ?? request.url.split(/[?#]/, 1)[0]!;
    if (this.#prefix && !`${url}/`.startsWith(`${this.#prefix}/`)) return undefined;
    if (pattern === undefined) return { path: url, mount: this.#mount, hasEmptyWildcard: false };

    let parts = this.#patterns.get(pattern);
    if (!parts) this.#patterns.set(pattern, (parts = parse(pattern)));
    const params = (request.params ?? {}) as Params;
    const path = parts.map((part) => fill(part, params)).join('');
    return { path, mount: this.#mount, hasEmptyWildcard: params['*'] === '' };
  }
}

function fill(part: Part, params: Params): string {
  if (typeof part === 'string') return part;
  // A schema may have turned the text into any value, or have dropped it.
  const value = params[part.name] as string | null | undefined;
  if (value === undefined && part.isOptional) return '';
  const text = String(value ?? '');
  if (part.name === '*') return text.replaceAll('%', '%25');
  // In ':from-:to', a rule must divide the segment where the router did.
  return text.replaceAll(part.sharesSegment ? /[ -/:-@_~]/g : /[%/]/g, escape) || EMPTY_PARAM;
}

function escape(character: string): string {
  return `%${character.charCodeAt(0).toString(16)}`;
}

/** Reads a pattern of Fastify's router: `:name`, `:name(regexp)`, `:name?`, `*`, and `::` for ':'. */
function parse(pattern: string): Part[] {
  const parts: Part[] = [];
  for (let rest = pattern; rest !== '';) {
    const text = /^(?:::|[^:*])+/.exec(rest)?.[0];
    if (text) {
      parts.push(text.replaceAll('::', ':').replaceAll('%', '%25'));
      rest = rest.slice(text.length);
      continue;
    }
    const nameEnd = rest.search(NAME_END);
    const name = rest.startsWith('*') ? '*' : rest.slice(1, nameEnd);
    const before = parts.at(-1);
    rest = afterParentheses(rest.slice(nameEnd));
    const isOptional = rest.startsWith('?');
    if (isOptional) rest = rest.slice(1);
    const isAlone = typeof before === 'string' && before.endsWith('/') && /^(\/|$)/.test(rest);
    parts.push({ name, isOptional, sharesSegment: !isAlone });
  }
  return parts;
}

/** Drops the regular expression at the start of `text`, if there is one. */
function afterParentheses(text: string): string {
  if (!text.startsWith('(')) return text;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/\\.|[()]/g)) {
    if (token === '(') depth++;
    if (token === ')' && --depth === 0) return text.slice(index + 1);
  }
  return '';
}
