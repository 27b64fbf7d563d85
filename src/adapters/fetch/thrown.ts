import { cloneOf } from '../../http/web/clone.js';
import { isResponse } from '../../http/web/response.js';

/** The `digest` of what `redirect()` of Next.js throws, and that of `notFound()` and its kin. */
const NEXT_REDIRECT = /^NEXT_REDIRECT;\w+;(?<location>[ -\xff]*);(?<status>3\d\d);$/;
const NEXT_REFUSAL = /^NEXT_HTTP_ERROR_FALLBACK;(?<status>4\d\d)$/;

/**
 * A copy of the Response that a framework sends for what a handler has thrown. It is undefined for a
 * failure, whose answer only the framework knows.
 */
export function responseForThrown(thrown: unknown): Response | undefined {
  if (isResponse(thrown)) return cloneOf(thrown);
  const digest = (thrown as { digest?: unknown } | null | undefined)?.digest;
  if (typeof digest !== 'string') return undefined;
  const found = (NEXT_REDIRECT.exec(digest) ?? NEXT_REFUSAL.exec(digest))?.groups;
  if (!found) return undefined;
  const { status, ...headers } = found;
  return new Response(null, { status: Number(status), headers });
}
