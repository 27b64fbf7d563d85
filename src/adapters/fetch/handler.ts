import type { LockError } from '../../errors.js';
import { checkFramework, type Binding } from '../../http/binding.js';
import type { Guard } from '../../http/guard.js';
import { serve } from '../../http/serve.js';
import { bodyOf, toFields } from '../../http/web/request.js';
import { isResponse } from '../../http/web/response.js';
import type { Sources } from '../../keys/placeholder.js';
import { FetchBinding } from './binding.js';
import { responseForThrown } from './thrown.js';

export type Handler = (request: Request, ...rest: unknown[]) => unknown;

type Routed = { readonly params?: unknown };

/** One call of a handler. */
export interface Call {
  readonly args: Parameters<Handler>;
  readonly params: unknown;
}

/** A registered symbol, so that a bundler's second copy of this file finds the values too. */
export const EXPOSED = Symbol.for('reqlock.exposed');
export type Exposing = Request & { [EXPOSED]?: Record<string, unknown> };

export const sources: Sources<[Call]> = {
  params: ([{ params }]) => params,
  query: ([{ args }]) => toFields(new URL(args[0].url).searchParams),
  body: ([{ args }]) => bodyOf(args[0]),
  headers: ([{ args }]) => Object.fromEntries(args[0].headers),
  user: ([{ args }]) => (args[0] as { user?: unknown }).user,
  state: ([{ args }]) => args[1],
};

export function guarded(guard: Guard<Call, Handler>, handler: Handler): Handler {
  // Deno looks at a function's parameters, and gives no arguments to one that names none.
  return async function (this: unknown, request, context, ...more) {
    checkFramework(typeof request?.clone === 'function', 'reqlock/fetch');
    const args: Call['args'] = [request, context, ...more];
    const params = (await (context as Routed | undefined)?.params) ?? (request as Routed).params;
    const run = (): unknown => handler.apply(this, args);
    return await serve(guard, new HandlerBinding({ args, params }, run, guard.patience.silenceMs));
  };
}

class HandlerBinding extends FetchBinding implements Binding<Call, Handler> {
  readonly subject: Call;
  readonly #handler: () => unknown;

  constructor(call: Call, handler: () => unknown, silenceMs: number) {
    super(call.args[0], call.args[0], silenceMs);
    this.subject = call;
    this.#handler = handler;
  }

  expose(name: string, value: unknown): void {
    ((this.subject.args[0] as Exposing)[EXPOSED] ??= {})[name] = value;
  }

  async run(isLocked: boolean): Promise<unknown> {
    try {
      const result = await this.request.trackHandler(this.#handler);
      if (isLocked && isResponse(result)) return await this.pass(result);
      await this.finish(false);
      return result;
    } catch (error) {
      const response = isLocked && responseForThrown(error);
      if (response) await this.pass(response);
      await this.finish(true);
      throw error;
    }
  }

  async fallback(fallback: Handler, error: LockError): Promise<unknown> {
    const [request, context] = this.subject.args;
    try {
      return await this.request.track(() => fallback(request, context, error));
    } finally {
      void this.finish(false);
    }
  }
}
