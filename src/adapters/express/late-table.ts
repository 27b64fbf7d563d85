// Tells a handler that stands in front of a route table from middleware that belongs there.
import { isAtRoot, isForAllMethods, leadsToRoute, mayBePageFor404 } from './router.js';
import { pathBelow, servesRequests, takesNoNext, wildcardDepth } from './router.js';
import type { Layer, Position } from './router.js';

/** A layer, and the request's path as that layer's router sees it. */
type Ahead = readonly [layer: Layer, path: string];

/** It is only 'perhaps' where a function after the table could answer too. */
export type Verdict = 'yes' | 'perhaps' | 'no';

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
): Verdict {
  if (layer.handle.length > 3 || (!route && !servesRequests(layer))) return 'no';
  const isForMethod = (each: Layer): boolean => (each.method ?? method) === method;
  if (route?.stack.some((each) => takesNoNext(each) && isForMethod(each))) return 'yes';
  const isRootFunction = !route && isAtRoot(layer);
  if (isRootFunction && stack.findLast(servesRequests) !== layer) return 'no';
  const rest = layersAfter(table, appStack, appPath);
  if (!rest) return 'no';

  // A function at the root, such as a page for 404, is meant for no request in particular.
  const isMeant = ([each, seen]: Ahead): boolean =>
    leadsToRoute(each, method, seen) ||
    (!each.route && !isAtRoot(each) && pathBelow(each, seen) !== undefined);
  // Beside a route for one method and path, a wildcard or a function on a path may be such a page too.
  const isExact = route && !isForAllMethods(route) && wildcardDepth(route) === Infinity;
  const isRival = ([each, seen]: Ahead): boolean =>
    !mayBePageFor404(each.route) && leadsToRoute(each, method, seen);
  if (rest.some(isExact ? isRival : isMeant)) return 'no';
  if (isRootFunction) return rest.length === 0 ? 'yes' : 'no';
  if (!route && layersAfter(layer, stack, path)?.some(isMeant)) return 'no';
  const goesOnAtRoot = rest.some(([each]) => !each.route && isAtRoot(each));
  // `app.all('*', authenticate)` may stand in front of a function at the root.
  if (goesOnAtRoot && route && isForAllMethods(route)) return 'no';
  return goesOnAtRoot || rest.some(isMeant) ? 'perhaps' : 'yes';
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
