import { lockAction, lockOf } from 'reqlock/fetch';
import { locker } from '@/lib/locker';

export const POST = lockAction(locker, { key: 'order:<params.id>' }, async (request) => {
  return Response.json({ holding: lockOf(request)?.keys });
});
