// Types that let a route's generics and type provider pass through a lock.
import type { FastifyInstance, FastifyReply, FastifyRequest } from 'fastify';
import type { Done } from './binding.js';

type HookFor<In, Out> = (request: In, reply: Out, done: Done) => void;

/** The first half lets TypeScript infer a route's own types, and the second fits every route. */
export type Hook<In, Out> = HookFor<In, Out> & HookFor<object, object>;

/** TypeScript infers `never` from a route without generics, and `unknown` from `() => {}`. */
export type Or<Inferred, Default> = [Inferred] extends [never]
  ? Default
  : unknown extends Inferred
    ? Default
    : Inferred;

export type Handler = (
  this: FastifyInstance,
  request: FastifyRequest,
  reply: FastifyReply,
) => unknown;

/** A route's own handler type fits, with any generics and server. Without one, it is `Handler`. */
export type AnyHandler = Handler | CallableFunction;

export type Wrapped<Own> = CallableFunction extends Own ? Handler : Own;

export type RequestOf<Own> = Own extends (request: infer In, reply: never) => unknown
  ? Or<In, FastifyRequest>
  : never;

export type ReplyOf<Own> = Own extends (request: never, reply: infer Out) => unknown
  ? Or<Out, FastifyReply>
  : never;
