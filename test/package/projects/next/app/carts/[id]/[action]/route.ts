// Handlers that use the types and the functions of Next.js.
import { cookies } from 'next/headers';
import { notFound, redirect } from 'next/navigation';
import { NextResponse, type NextRequest } from 'next/server';
import { idempotencyOf, idempotent, lockAction, lockOf } from 'reqlock/fetch';
import { locker } from '@/lib/locker';

type Context = RouteContext<'/carts/[id]/[action]'>;

export const POST = idempotent(
  locker,
  { scope: (request) => request.cookies.get('user')?.value ?? 'guest' },
  lockAction(
    locker,
    { key: 'cart:<params.id>' },
    async (request: NextRequest, { params }: Context) => {
      const { id, action } = await params;
      if (action === 'redirect') redirect(`/carts/${id}/${crypto.randomUUID()}`);
      if (action === 'missing') notFound();
      (await cookies()).set('cart', id);
      const response = NextResponse.json({
        path: request.nextUrl.pathname,
        holding: lockOf(request)?.keys,
        key: idempotencyOf(request)?.key,
      });
      response.cookies.set('seen', 'yes');
      return response;
    },
  ),
);

export const GET = lockAction(
  locker,
  { key: (request) => request.nextUrl.pathname },
  (request: NextRequest) => Response.json(lockOf(request)?.keys),
);
