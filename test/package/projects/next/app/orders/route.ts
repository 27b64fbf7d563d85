import { idempotent } from 'reqlock/fetch';
import { locker } from '@/lib/locker';

export const POST = idempotent(locker, { scope: '<body.customer>' }, async () => {
  return Response.json({ id: crypto.randomUUID() }, { status: 201 });
});
