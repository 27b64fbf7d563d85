import { HttpException, type NestInterceptor } from '@nestjs/common';
import { catchError } from 'rxjs';
import { BRAND, isLockError, labelError, type LockError } from '../../errors.js';
import { bodyFor, JSON_TYPE } from '../../http/admission.js';
import { rawResponse, type NestResponse } from './platform.js';

/** A LockError as Nest answers it without logging it. `isLockError` knows it too. */
class LockException extends HttpException {
  readonly code: LockError['code'];
  readonly statusCode: number;
  readonly headers: LockError['headers'];
  readonly expose = true;

  constructor(error: LockError) {
    super(bodyFor(error), error.status, { cause: error.cause });
    this.message = error.message;
    this.code = error.code;
    this.statusCode = error.status;
    this.headers = error.headers;
    Object.defineProperty(this, BRAND, { value: true });
    Object.defineProperty(this, 'busyKey', { value: error.busyKey });
    if (error.keys) labelError(this, error.lockName!, error.keys);
  }
}

/** Any error that is not meant for the client stays as it is. */
export function toException(error: unknown): unknown {
  const isRefusal = isLockError(error) && error.expose && !(error instanceof HttpException);
  return isRefusal ? new LockException(error) : error;
}

/** What a refusal has replaced on a response, which an interceptor's retry gets back. */
const replacedHeaders = new WeakMap<NestResponse, [name: string, value: unknown][]>();

/** As `toException`. It also sets the refusal's headers, which an HttpException cannot carry. */
export function refuse(response: NestResponse, error: unknown): unknown {
  const exception = toException(error);
  if (!(exception instanceof LockException) || rawResponse(response).headersSent) return exception;
  restoreHeaders(response);
  // Fastify cannot send an object under a type that `@Header` has set for the handler's result.
  const type = response.getHeader('Content-Type') ? { 'Content-Type': JSON_TYPE } : {};
  const headers = Object.entries({ ...exception.headers, ...type });
  replacedHeaders.set(
    response,
    headers.map(([name]) => [name, response.getHeader(name)]),
  );
  for (const [name, value] of headers) response.header(name, value);
  return exception;
}

function restoreHeaders(response: NestResponse): void {
  const replaced = replacedHeaders.get(response);
  if (!replaced || rawResponse(response).headersSent) return;
  replacedHeaders.delete(response);
  for (const [name, value] of replaced) {
    if (value === undefined) response.removeHeader(name);
    else response.header(name, value);
  }
}

/** Answers the refusals of a route, and of the providers that it calls. */
export const refusalInterceptor: NestInterceptor = {
  intercept(context, next) {
    if (context.getType() !== 'http') return next.handle();
    const response = context.switchToHttp().getResponse<NestResponse>();
    restoreHeaders(response);
    return next.handle().pipe(
      catchError((error: unknown) => {
        throw refuse(response, error);
      }),
    );
  },
};
