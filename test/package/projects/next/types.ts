// `next build` compiles this, and nothing runs it.
import { NextResponse, type NextRequest } from 'next/server';
import type { Lock, LockError } from 'reqlock';
import { idempotencyOf, idempotent, lockAction, lockOf } from 'reqlock/fetch';
import { locker } from '@/lib/locker';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type, which `any` has not. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [Actual]): string;
};

type Context = { params: Promise<{ id: string }> };
type Paid = NextResponse<{ paid: string }>;
declare function pay(request: NextRequest, context: Context): Promise<Paid>;

// The functions of the options get the handler's arguments, and the result takes them too.
const locked = lockAction(
  locker,
  {
    key: (request, context) => typeOf(request).is<NextRequest>() + typeOf(context).is<Context>(),
    skip: (request) => request.nextUrl.searchParams.has('dry'),
    permits: (request) => typeOf(request).is<NextRequest>().length,
    fallback: (_request, _context, error) => new Response(typeOf(error).is<LockError>()),
  },
  pay,
);
typeOf(locked).is<(request: NextRequest, context: Context) => Promise<Paid | Response>>();

// Each guard nests in the other.
const onceOutside = idempotent(
  locker,
  { scope: (request) => typeOf(request).is<NextRequest>() },
  lockAction(locker, { key: (_request, context) => typeOf(context).is<Context>() }, pay),
);
const lockOutside = lockAction(
  locker,
  { key: (request) => typeOf(request).is<NextRequest>() },
  idempotent(locker, { scope: 'shop' }, pay),
);
typeOf(onceOutside).is<typeof locked>();
typeOf(lockOutside).is<typeof locked>();

// A handler without types of its own gets a Request.
export const plain: (request: Request) => Promise<Response> = idempotent(
  locker,
  { scope: (request) => typeOf(request).is<Request>() },
  lockAction(locker, { key: (request) => request.url }, (request) => {
    typeOf(lockOf(request)).is<Lock | undefined>();
    typeOf(idempotencyOf(request)?.key).is<string | undefined>();
    return NextResponse.json(typeOf(request).is<Request>());
  }),
);

// A function of the application's own may add a guard to any handler.
export function withOrderLock<In extends Request, Rest extends unknown[]>(
  handler: (request: In, ...rest: Rest) => Promise<Response>,
): (request: In, ...rest: Rest) => Promise<Response> {
  return lockAction(locker, { key: 'order:<params.id>' }, handler);
}

// @ts-expect-error -- The handler needs its second argument.
void locked(null! as NextRequest);
// @ts-expect-error -- It is timeOut.
lockAction(locker, { timeout: 1 }, pay);
// @ts-expect-error -- It gives a number.
lockAction(locker, { permits: () => 'all' }, pay);
// @ts-expect-error -- A fallback returns a Response.
lockAction(locker, { fallback: () => ({ queued: true }) }, pay);
// @ts-expect-error -- It needs a scope.
idempotent(locker, {}, pay);
