import { METHODS } from 'node:http';
import { isDeepStrictEqual } from 'node:util';
import { match, pathToRegexp, type MatchFunction } from 'path-to-regexp';
import { engineOf } from '../../core/engine.js';
import { configError, keyError } from '../../errors.js';
import type { Placeholder, Sources } from '../../keys/placeholder.js';
import { oneOrSeveral, rule } from '../../options/rules.js';
import { readBaseOptions, readOptions } from '../../options/schemas.js';
import { check, type Schema } from '../../options/validate.js';
import { Guard } from '../guard.js';
import { httpSchema, type HttpOptions, type RouteMatch } from '../options.js';
import {
  EMPTY_PARAM,
  mayOverlap,
  segmentsOf,
  spellingsFor,
  type RoutedPath,
} from './routed-path.js';

type Params = Record<string, string | string[]>;

interface Route<Subject, Fallback> {
  readonly methods: Set<string> | undefined;
  readonly pattern: string;
  readonly match: MatchFunction<Params>;
  readonly guard: Guard<Subject, Fallback>;
}

export interface Match<Subject, Fallback> {
  readonly guard: Guard<Subject, Fallback>;
  readonly params: Params;
}

const aPath = rule<string>(
  'a pattern that starts with "/"',
  (path) => typeof path === 'string' && /^\{?\//.test(path),
);
const aMethod = rule<string>(
  'an HTTP method such as "POST" (leave it out for all)',
  (method) => typeof method === 'string' && METHODS.includes(method.toUpperCase()),
);
const routeSchema: Schema<HttpOptions<unknown, () => unknown> & RouteMatch> = {
  rules: { ...httpSchema.rules, path: aPath, method: oneOrSeveral(aMethod) },
  hints: httpSchema.hints,
};

/** Finds a request's rule. In doubt it locks, so a request that ends in 404 may take a lock. */
export class RouteTable<Subject, Fallback> {
  readonly #routes: Route<Subject, Fallback>[];
  /** Answers 400 to a path that could mean two rules. */
  readonly #ambiguous: Guard<Subject, Fallback>;

  constructor(
    locker: unknown,
    sources: Sources<[Subject]>,
    rules: readonly (RouteMatch & HttpOptions<Subject, Fallback>)[],
    shared: HttpOptions<Subject, Fallback>,
  ) {
    const engine = engineOf(locker, 'lockRoutes');
    const { settings } = engine;
    check(rules, rule('an array of rules', Array.isArray), 'The second argument of lockRoutes');
    const base = readBaseOptions(shared, httpSchema, 'the shared options of lockRoutes');
    this.#routes = rules.map((given, index) => {
      const where = `rule ${index + 1} of lockRoutes`;
      const { method, path, ...own } = readOptions(given, routeSchema, where);
      check(path, aPath, `path of ${where}`);
      const guard = new Guard(engine, settings, sources, own, path, base);
      checkParams(guard.action.keys.placeholders, paramNames(path, where), where);
      const pattern = loosen(path);
      return { methods: toMethods(method), pattern, match: match(pattern, { decode }), guard };
    });
    const { forwardErrors = settings.defaults.forwardErrors } = base;
    const options = { forwardErrors, key: rejectAmbiguous };
    this.#ambiguous = new Guard(engine, settings, sources, options, 'lockRoutes');
  }

  /** `path` is the framework's own, still percent-encoded: parsing the URL again would differ. */
  find(method: string, path: string): Match<Subject, Fallback> | undefined {
    const asSent = this.#firstMatch(method, path);
    if (!path.includes('//')) return asSent;
    // Express lets doubled slashes through where routers are mounted, and a wildcard matches them.
    const collapsed = this.#firstMatch(method, path.replaceAll(/\/{2,}/g, '/'));
    if (!asSent || !collapsed || asSent.guard === collapsed.guard) return collapsed ?? asSent;
    // Which of the two handlers it reaches depends on where routers are mounted.
    return { guard: this.#ambiguous, params: {} };
  }

  /**
   * Makes a `find` for one request, which is asked again after each step that may rewrite the URL or
   * the method. It gives a rule only if the request has not met that with the same parameters.
   */
  follow(): (method: string, path: string) => Match<Subject, Fallback> | undefined {
    const met: Match<Subject, Fallback>[] = [];
    let latest: string | undefined;
    return (method, path) => {
      if (latest === (latest = `${method} ${path}`)) return undefined;
      const match = this.find(method, path);
      const isMet = ({ guard, params }: Match<Subject, Fallback>): boolean =>
        guard === match!.guard && isDeepStrictEqual(params, match!.params);
      if (!match || met.some(isMet)) return undefined;
      met.push(match);
      return match;
    };
  }

  /** The pattern of a rule that could apply to a route. `method` is undefined for all methods. */
  findOverlap(method: string | undefined, segments: string[]): string | undefined {
    return this.#routes.find(
      ({ methods, pattern }) =>
        (!method || !methods || methods.has(method)) && mayOverlap(segmentsOf(pattern), segments),
    )?.pattern;
  }

  /** For a router that decodes a path before it matches it. */
  findRouted(method: string, routed: RoutedPath): Match<Subject, Fallback> | undefined {
    for (const { methods, pattern, match, guard } of this.#routes) {
      if (methods && !methods.has(method)) continue;
      for (const path of spellingsFor(pattern, routed)) {
        const found = match(path);
        if (found) return { guard, params: found.params };
      }
    }
    return undefined;
  }

  #firstMatch(method: string, path: string): Match<Subject, Fallback> | undefined {
    for (const { methods, match, guard } of this.#routes) {
      const found = (!methods || methods.has(method)) && match(path);
      if (found) return { guard, params: found.params };
    }
    return undefined;
  }
}

function rejectAmbiguous(): never {
  throw keyError('the path has repeated slashes, and could mean two routes');
}

function toMethods(given: RouteMatch['method']): Set<string> | undefined {
  if (given === undefined) return undefined;
  const methods = new Set([given].flat().map((method) => method.toUpperCase()));
  // Every router sends HEAD to the GET handler.
  return methods.has('GET') ? methods.add('HEAD') : methods;
}

/** The routers take '/orders/' to mean '/orders' too. */
function loosen(path: string): string {
  return path.replace(/\/+$/, '');
}

/** Koa hands the handler a parameter that cannot be decoded as it came. */
function decode(text: string): string {
  if (text === EMPTY_PARAM) return '';
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function paramNames(path: string, where: string): string[] {
  try {
    return pathToRegexp(path).keys.map(({ name }) => name);
  } catch (error) {
    throw configError(
      `path of ${where} is not a path-to-regexp 8 pattern. Write /*rest for a wildcard and {/:id} ` +
        `for an optional part; a parameter takes no regular expression. (${(error as Error).message})`,
    );
  }
}

function checkParams<Subject>(
  placeholders: Placeholder<[Subject]>[],
  names: string[],
  where: string,
): void {
  for (const { source, steps, label } of placeholders) {
    const [first] = steps;
    if (source !== 'params' || first?.type !== 'property' || names.includes(first.text)) continue;
    throw configError(
      `The key of ${where} has ${label}, but its path has no such parameter. ` +
        'For a parameter of the mount path, mount the table higher and write the full path.',
    );
  }
}
