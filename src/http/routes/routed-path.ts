// Fastify and Hono decode a path before they match it, and keep the prefix of a mounted application
// in it. So rules are matched against what the router has made of the path, not against the URL.

/** Stands for a parameter without a value, which a rule would not match. No path has this text. */
export const EMPTY_PARAM = '\n%';

export interface RoutedPath {
  /** Decoded, except where an escape keeps a character inside its parameter. */
  readonly path: string;
  /** The segments of the pattern under which the table is mounted. */
  readonly mount: readonly string[];
  /** Whether the path has reached a route's final `*` with nothing left for it. */
  readonly hasEmptyWildcard: boolean;
}

const FINAL_WILDCARD = /\/\*\w+$/;

export function segmentsOf(path: string): string[] {
  return path.split('/').filter(Boolean);
}

/** Whether one path could match two patterns. In doubt, it could. */
export function mayOverlap([one, ...ones]: string[], [other, ...others]: string[]): boolean {
  const [a, b] = [one, other].map((segment = '') => /^[^:*{]*/.exec(segment)![0].toLowerCase());
  // A wildcard, an optional part or a regular expression may stand for any number of segments.
  const isOpen = [one, other].some((segment = '') => /[*{?]/.test(segment));
  if (one === undefined || other === undefined) return one === other || (isOpen && !a && !b);
  const mayBeSame =
    a === b ||
    (a !== one.toLowerCase() && b!.startsWith(a!)) ||
    (b !== other.toLowerCase() && a!.startsWith(b!));
  return mayBeSame && (isOpen || mayOverlap(ones, others));
}

/** The ways to write a request's path that the rule with this pattern may have in mind. */
export function spellingsFor(pattern: string, routed: RoutedPath): string[] {
  const { mount, hasEmptyWildcard } = routed;
  const needsTail = hasEmptyWildcard && FINAL_WILDCARD.test(pattern);
  const path = needsTail ? routed.path.replace(/\/?$/, `/${EMPTY_PARAM}`) : routed.path;
  // A rule is relative to the mount. One that repeats the mount's path is understood too.
  const repeated = mount.findIndex((_, i) => pattern.startsWith(`/${mount.slice(i).join('/')}`));
  // One that only begins like the mount, with other parameters, may be meant in either way.
  const depths =
    repeated === -1 ? [mount.length, likeMount(pattern, mount)] : [repeated, mount.length];
  const paths = depths.filter((depth) => depth !== -1).map((depth) => below(path, depth));
  // A rule that is shared with Express has 'é' as '%C3%A9'.
  return pattern.includes('%') ? paths.map(encodeForeign) : paths;
}

/** The first segment of the mount with whose fixed text `pattern` begins, or -1. */
function likeMount(pattern: string, mount: readonly string[]): number {
  return mount.findIndex((segment, i) => {
    const text = /^[^:*]+/.exec(segment)?.[0];
    return text ? pattern.startsWith(`/${text}`) : i === 0 && pattern.startsWith('/:');
  });
}

function below(path: string, depth: number): string {
  if (depth === 0) return path;
  const segments = path.split('/').slice(depth + 1);
  return `/${segments.join('/')}`;
}

function encodeForeign(path: string): string {
  return path.toWellFormed().replaceAll(/[ \x80-\uffff]+/g, encodeURIComponent);
}
