// Tells a handler that stands in front of a route table from middleware that belongs there.
import { isAtRoot, leadsToRoute, pathBelow, servesRequests } from './router.js';
import { takesNoNext, wildcardDepth } from './router.js';
import type { Layer, Position, Route } from './router.js';

/** A layer, and the request's path as that layer's router sees it. */
type Ahead = readonly [layer: Layer, path: string];

/**
 * Whether a function in front of `table` answers the request. Authentication and parsers stand there
 * too, and must run first. So one that takes `next` counts only if nothing after the table is meant
 * for the request. `appPath` is the request's path, as the application sees it.
 */
export function answersBefore(
  { layer, stack, route, method, path }: Position,
  table: Layer,
  appStack: Layer[],
  appPath: string,
): boolean {
  if (layer.handle.length > 3 || (!route && !servesRequests(layer))) return false;
  const isForMethod = (each: Layer): boolean => (each.method ?? method) === method;
  if (route?.stack.some((each) => takesNoNext(each) && isForMethod(each))) return true;
  const isRootFunction = !route && isAtRoot(layer);
  if (isRootFunction && stack.findLast(servesRequests) !== layer) return false;

  const rest = layersAfter(table, appStack, appPath);
  // A function at the root, such as a page for 404, is meant for no request in particular.
  const isMeant = ([each, seen]: Ahead): boolean =>
    leadsToRoute(each, method, seen) ||
    (!each.route && !isAtRoot(each) && pathBelow(each, seen) !== undefined);
  if (!rest) return false;
  // Beside a route for one method and path, a wildcard or a function on a path is such a page too.
  const isExact = route && !isForAllMethods(route) && wildcardDepth(route) === Infinity;
  const isRival = ([each, seen]: Ahead): boolean =>
    wildcardDepth(each.route) === Infinity && leadsToRoute(each, method, seen);
  if (rest.some(isExact ? isRival : isMeant)) return false;
  if (isRootFunction) return rest.length === 0;
  if (!route) return !layersAfter(layer, stack, path)?.some(isMeant);
  // `app.all('*', authenticate)` may stand in front of a function at the root.
  return !isForAllMethods(route) || !rest.some(([each]) => !each.route && isAtRoot(each));
}

/**
 * What comes after `own`, in its router and in those around it up to `stack`. Undefined if a request
 * to `path` does not lead to the router of `own`.
 */
function layersAfter(own: Layer, stack: Layer[], path: string): Ahead[] | undefined {
  for (const [index, layer] of stack.entries()) {
    const inner = layer.handle.stack;
    const below = inner && pathBelow(layer, path);
    const within = layer === own ? [] : below && layersAfter(own, inner, below);
    if (!within) continue;
    const later = stack.slice(index + 1).filter(servesRequests);
    return [...within, ...later.map((each): Ahead => [each, path])];
  }
  return undefined;
}

/** `app.all` lists every method, and a Router's `all` sets a flag. */
function isForAllMethods({ methods }: Route): boolean {
  return !!methods._all || Object.keys(methods).length > 9;
}
