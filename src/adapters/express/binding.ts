import type { NextFunction, Request, Response } from 'express';
import type { LockError } from '../../errors.js';
import { bodyFor } from '../../http/admission.js';
import { checkFramework, toFailure, type Binding } from '../../http/binding.js';
import type { Guard } from '../../http/guard.js';
import type { NodeCapture } from '../../http/node/capture.js';
import { NodeBinding } from '../../http/node/node-binding.js';
import { serve } from '../../http/serve.js';
import { watchLayers } from './layers.js';
import { markAsGuard } from './router.js';
import { trackHandler } from './steps.js';
import { watchWrappedAnswers } from './wrapped-answers.js';

/** A request whose path has no wildcard. */
export type Req = Request<Record<string, string>>;
export type Handler<In = Req, Out = Response> = (req: In, res: Out, next: NextFunction) => unknown;
export type Fallback<In = Req, Out = Response> = (
  req: In,
  res: Out,
  next: NextFunction,
  error: LockError,
) => unknown;

export function middlewareFor(
  name: string,
  guard: Guard<Req, Fallback>,
  handler?: Handler,
): Handler {
  const middleware: Handler = (req, res, next) => {
    checkArguments(res, next);
    serveRequest(guard, req, res, next, handler);
  };
  return markAsGuard(Object.defineProperty(middleware, 'name', { value: name }));
}

export function serveRequest(
  guard: Guard<Req, Fallback>,
  req: Req,
  res: Response,
  next: NextFunction,
  handler?: Handler,
): void {
  const binding = new ExpressBinding(req, res, next, handler);
  serve(guard, binding).catch((error: unknown) => next(toFailure(error)));
}

/** Fastify calls a hook with three arguments too, but its reply is not Node's response. */
export function checkArguments(res: Partial<Response>, next: unknown): void {
  checkFramework(typeof next === 'function' && 'end' in res, 'reqlock/express');
}

class ExpressBinding extends NodeBinding implements Binding<Req, Fallback> {
  readonly subject: Req;
  hasAnswer = false;
  readonly #res: Response;
  readonly #next: NextFunction;
  readonly #handler: Handler | undefined;

  constructor(req: Req, res: Response, next: NextFunction, handler: Handler | undefined) {
    super(req, res);
    this.subject = req;
    this.#res = res;
    this.#next = next;
    this.#handler = handler;
  }

  override capture(maxBytes: number, onWhole: () => void): NodeCapture {
    const capture = super.capture(maxBytes, onWhole);
    watchWrappedAnswers(this.#res, capture);
    return capture;
  }

  expose(name: string, value: unknown): void {
    this.#res.locals[name] = value;
  }

  run(): void {
    const { subject: req } = this;
    const handler = this.#handler;
    watchLayers(req);
    if (!handler) return this.#next();
    const fail = (error: unknown): void => this.#next(toFailure(error));
    try {
      const result = trackHandler(this, (next) => handler(req, this.#res, next), this.#next);
      if (result instanceof Promise) result.catch(fail);
    } catch (error) {
      fail(error);
    }
  }

  fallback(fallback: Fallback, error: LockError, passOn: () => unknown): unknown {
    const next = (signal?: unknown): void => {
      this.hasAnswer = !!signal;
      if (signal) this.#next(signal);
      else passOn();
    };
    return this.track(() => fallback(this.subject, this.#res, next, error), false);
  }

  refuse(error: LockError): void {
    this.#res.status(error.status).set(error.headers).type('json').json(bodyFor(error));
  }

  forward(error: LockError): void {
    this.#next(error);
  }
}
