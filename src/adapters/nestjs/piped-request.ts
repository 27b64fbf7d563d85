import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { DecoratedMethod } from './decorated-method.js';
import type { NestRequest } from './platform.js';

type Source = 'params' | 'query' | 'body';

/** A parameter of a handler that Nest fills. */
interface RouteParameter {
  readonly index: number;
  /** The part of the request that it is from, if a template can read that and a pipe change it. */
  readonly source: Source | undefined;
  /** As in `@Param('id')`. Without it, the parameter is the whole source. */
  readonly field: string | undefined;
}

const SOURCES: Record<string, Source> = {
  [RouteParamtypes.PARAM]: 'params',
  [RouteParamtypes.QUERY]: 'query',
  [RouteParamtypes.BODY]: 'body',
};

/** `type` is the controller's class. Whole sources come before their fields. */
export function routeParameters(type: object, { name }: DecoratedMethod): RouteParameter[] {
  const declared = Reflect.getMetadata(ROUTE_ARGS_METADATA, type, name) as
    Record<string, { index: number; data?: string }> | undefined;
  return Object.entries(declared ?? {})
    .map(([id, { index, data }]) => ({ index, source: SOURCES[id.split(':')[0]!], field: data }))
    .sort((a, b) => Number(!!a.field) - Number(!!b.field));
}

/**
 * The request with what its pipes have made of it. Under ParseIntPipe, `007` and `7` are one order
 * to the handler, and so they must be one key. The request itself is not changed.
 * `hashed` names the sources that the key reads under `|fingerprint`.
 */
export function pipedRequest(
  request: NestRequest,
  parameters: RouteParameter[],
  args: unknown[],
  hashed: string[],
): NestRequest {
  const piped: Partial<Record<Source, unknown>> = {};
  for (const { index, source, field } of parameters) {
    if (!source) continue;
    const value = args[index];
    const known = (source in piped ? piped : request)[source] as
      Record<string, unknown> | undefined;
    if (value === (field ? known?.[field] : known)) continue;
    if (field) piped[source] = { ...known, [field]: value };
    else piped[source] = source in piped ? { ...known, ...(value as object) } : value;
  }
  if (Object.keys(piped).length === 0) return request;
  for (const source of Object.keys(piped) as Source[]) {
    if (hashed.includes(source)) piped[source] = toPlainData(piped[source]);
  }
  return Object.create(request, Object.getOwnPropertyDescriptors(piped)) as NestRequest;
}

/** `|fingerprint` refuses an instance of a class, such as a DTO. */
function toPlainData(value: unknown): unknown {
  try {
    return structuredClone(value);
  } catch {
    // Something in it has a function of its own, as a Decimal does.
    return JSON.parse(JSON.stringify(value));
  }
}
