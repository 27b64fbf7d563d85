import type { FastifyRequest } from 'fastify';
import { EMPTY_PARAM, segmentsOf, type RoutedPath } from '../../http/routes/routed-path.js';

type Params = Record<string, unknown>;

/** A group of a parameter's regular expression that has no other group in it. */
const INNERMOST_GROUP = /(?<!\\)\((?:\\.|[^()\\])*\)/;
/** Takes the place of a parameter's regular expression, which also ends its name. */
const REGEXP = '\0';
/** In a pattern of Fastify's router: `::` for ':', a '%', the wildcard, or `:name(regexp)?`. */
const SPECIAL = /::|%|\*|:([^\0\-./?]+)\0?(\?)?/g;
/** Stands in a path for a value that a schema has made into an object, such as a Date. */
const OBJECT_PARAM = '\n';

/**
 * Rebuilds each request's path from the route that it has reached and the parameters that its
 * handler will see. So neither the router's options nor a schema that makes 7 of '007' matter.
 */
export class RoutePaths {
  readonly #prefix: string;
  readonly #mount: string[];

  constructor(prefix: string) {
    this.#prefix = prefix.replace(/\/$/, '');
    this.#mount = segmentsOf(withoutRegExps(prefix).replaceAll(REGEXP, '').replaceAll('::', ':'));
  }

  /** Undefined for a request outside the prefix. */
  of(request: FastifyRequest, pattern: string | undefined): RoutedPath | undefined {
    // A request that has no route goes to the not-found handler, which may do real work.
    const url = pattern ?? request.url.split(/[?#]/, 1)[0]!;
    if (this.#prefix && !`${url}/`.startsWith(`${this.#prefix}/`)) return undefined;
    const params = (request.params ?? {}) as Params;
    const path = pattern === undefined ? url : fill(withoutRegExps(pattern), params);
    return { path, mount: this.#mount, hasEmptyWildcard: !!pattern && params['*'] === '' };
  }
}

/** Gives a rule's parameters the objects that the route's own have. */
export function withObjects(matched: Params, own: Params): Params {
  const restore = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(restore);
    const [, index] = /^\n(\d+)$/.exec(value as string) ?? [];
    const object = Object.values(own)[Number(index)];
    return isObject(object) ? object : value;
  };
  return Object.fromEntries(Object.entries(matched).map(([name, each]) => [name, restore(each)]));
}

function fill(pattern: string, params: Params): string {
  const textOf = (name: string): string => {
    const value = params[name] as string | null | undefined;
    return isObject(value) ? OBJECT_PARAM + Object.keys(params).indexOf(name) : String(value ?? '');
  };
  return pattern.replace(SPECIAL, (token, name?: string, optional?: string, at = 0) => {
    if (token === '*') return textOf(token).replaceAll('%', '%25');
    if (!name) return token === '%' ? '%25' : ':';
    if (optional && params[name] === undefined) return '';
    // In ':from-:to', a rule must divide the segment where the router did.
    const [before, after = '/'] = [pattern[Number(at) - 1], pattern[Number(at) + token.length]];
    const reserved = before === '/' && after === '/' ? /[%/]/g : /[ -/:-@_~]/g;
    return (
      textOf(name).replace(reserved, (each) => `%${each.charCodeAt(0).toString(16)}`) || EMPTY_PARAM
    );
  });
}

function withoutRegExps(pattern: string): string {
  const [start = '', ...rest] = pattern.split(/(?=:)/);
  let params = rest.join('');
  while (INNERMOST_GROUP.test(params)) params = params.replace(INNERMOST_GROUP, REGEXP);
  return start + params;
}

function isObject(value: unknown): value is object {
  return typeof value === 'object' && value !== null;
}
