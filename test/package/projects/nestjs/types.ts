import type { LockError } from 'reqlock';
import { CurrentIdempotency, Idempotent, LockAction, ReqlockModule } from 'reqlock/nestjs';
import type { IdempotentOptions, LockActionOptions } from 'reqlock/nestjs';

interface SignedIn {
  user: { id: string };
}

export const forRoute: LockActionOptions = {
  key: ({ user }: SignedIn) => user.id,
  permits: ({ user }: SignedIn) => user.id.length,
  fallback: (id: number, error: LockError) => [id, error.code],
};
export const forMethod = LockAction({ key: (from: string, to: string) => [from, to] });
export const once: IdempotentOptions = { scope: ({ user }: SignedIn) => user.id };
export const parameter: ParameterDecorator = CurrentIdempotency();
export const configured = ReqlockModule.forRootAsync({
  inject: ['URL'],
  useFactory: async (redis: string) => ({ redis }),
});

// @ts-expect-error -- the option is timeOut
LockAction({ timeout: 5 });
// @ts-expect-error -- a key is text or a number
LockAction({ key: ({ user }: SignedIn) => user });
// @ts-expect-error -- permits is a number
LockAction({ permits: () => 'all' });
// @ts-expect-error -- scope is required
Idempotent({});
// @ts-expect-error -- there is no such store
ReqlockModule.forRoot({ store: 'disk' });
