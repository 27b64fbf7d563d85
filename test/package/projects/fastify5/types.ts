// Compiled, never run.
import Fastify, { type FastifyReply, type FastifyRequest, type FastifyTypeProvider } from 'fastify';
import { createLocker, type Lock, type LockError } from 'reqlock';
import { idempotent, lockAction, lockRoutes } from 'reqlock/fastify';

type Same<A, B> =
  (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
/** Compiles only if the value has exactly that type, which `any` has not. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...mismatch: Same<Actual, Expected> extends true ? [] : [Actual]): string;
};

interface Pay {
  Params: { id: string };
  Body: { amount: number };
  Reply: { paid: number };
}
const locker = createLocker({ store: 'memory' });
const app = Fastify();

// A route's generics reach the hook's functions, and still reach the handler.
app.post<Pay>(
  '/a/:id',
  {
    preHandler: [
      idempotent(locker, { scope: (request) => typeOf(request.params.id).is<string>() }),
      lockAction(locker, {
        key: (request) => typeOf(request.body.amount).is<number>(),
        permits: (request) => typeOf(request.body.amount).is<number>().length,
        fallback: (_request, reply, error) => {
          typeOf(error).is<LockError>();
          return reply.send({ paid: 0 });
        },
      }),
    ],
  },
  async (request) => {
    typeOf(request.lock).is<Lock | undefined>();
    typeOf(request.idempotency?.key).is<string | undefined>();
    return { paid: request.body.amount };
  },
);
app.post<Pay>(
  '/a',
  { preHandler: lockAction(locker, { key: (request) => request.params.id }) },
  () => ({ paid: 1 }),
);

// They reach a wrapped handler too, whose result is still checked.
app.post<Pay>(
  '/b/:id',
  lockAction(locker, { key: (request) => request.params.id }, async function (request) {
    typeOf(this.prefix).is<string>();
    typeOf(request.body).is<{ amount: number }>();
    return { paid: request.body.amount };
  }),
);
app.post<Pay>(
  '/b',
  { bodyLimit: 1 },
  lockAction(locker, {}, async (request, reply) => reply.send({ paid: request.body.amount })),
);
app.post<Pay>(
  '/c',
  // @ts-expect-error -- The reply is { paid: number }.
  lockAction(locker, {}, async () => ({ paid: 'all' })),
);

// Handlers and hooks that are declared elsewhere.
declare function pay(request: FastifyRequest<Pay>, reply: FastifyReply<Pay>): Promise<Pay['Reply']>;
const shared = lockAction(locker, { key: (request) => typeOf(request.url).is<string>() });
app.post('/d', idempotent(locker, { scope: 's' }, lockAction(locker, {}, pay)));
app.post<Pay>('/e', { preHandler: shared }, pay);
app.post('/f', { preHandler: shared }, pay);
app.post('/g', { preHandler: lockAction(locker, { key: 'k' }) }, pay);
app.post('/h', { preHandler: lockAction(locker, { key: (request) => request.url }) }, () => 'ok');
app.addHook('preHandler', idempotent(locker, { scope: '<user.id>' }));
app.addHook('preHandler', shared);
const wrapped = lockAction(locker, { key: (request) => request.url }, (request) =>
  typeOf(request.url).is<string>(),
);
app.post('/wrapped', wrapped);
app.post('/declared', lockAction(locker, { key: (request) => request.params.id }, pay));
app.post(
  '/short',
  lockAction(locker, { key: (request) => request.url }, () => 'ok'),
);
app.post<Pay>(
  '/nested',
  idempotent(
    locker,
    { scope: 's' },
    lockAction(locker, {}, (request) => ({ paid: request.body.amount })),
  ),
);
const own = lockAction(locker, { key: (request: FastifyRequest<Pay>) => request.params.id });
app.post('/own', { preHandler: own }, pay);
app.post(
  '/plain',
  lockAction(locker, { key: (request) => request.url }, async (request, reply) =>
    reply.code(201).send(request.lock?.keys),
  ),
);
await app.register(lockRoutes(locker, [{ path: '/', key: (request) => request.url }]));

// A type provider, and HTTP/2.
interface ByExample extends FastifyTypeProvider {
  validator: this['schema'];
}
const provided = app.withTypeProvider<ByExample>();
const schema = { body: { amount: 1 as number } };
provided.post('/i', { schema, preHandler: lockAction(locker, { key: 'k' }) }, (request) =>
  typeOf(request.body.amount).is<number>(),
);
provided.post(
  '/j',
  { schema },
  lockAction(locker, { key: 'k' }, (request) => typeOf(request.body.amount).is<number>()),
);
const http2 = Fastify({ http2: true });
http2.post('/', { preHandler: lockAction(locker, { key: 'k' }) }, () => 'ok');
http2.put(
  '/',
  lockAction(locker, { key: 'k' }, (request) => request.raw.stream.id),
);
await http2.register(lockRoutes(locker, []));

// @ts-expect-error -- It is timeOut.
lockAction(locker, { timeout: 1 });
// @ts-expect-error -- It gives a number.
lockAction(locker, { permits: () => 'all' });
// @ts-expect-error -- It needs a scope.
idempotent(locker, {});
