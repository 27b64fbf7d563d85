import type { LockError } from '../../errors.js';
import { bodyFor, JSON_TYPE, type Replay } from '../../http/admission.js';
import type { BodyNeed } from '../../http/binding.js';
import { asLine, type HeaderMap, type ResponseCapture } from '../../http/capture.js';
import type { Exchange } from '../../http/exchange.js';
import { GuardedRequest } from '../../http/guarded-request.js';
import { followResponse, type BodyObserver } from '../../http/web/body.js';
import { WebCapture } from '../../http/web/capture.js';
import { loadBody } from '../../http/web/request.js';
import { WebExchange } from '../../http/web/web-exchange.js';

/** A handler must give a Response even if nobody will get it. This is nginx's "client closed request". */
const NOBODY_LISTENS = 499;

export type Answer = [body: string | Uint8Array<ArrayBuffer> | null, init: ResponseInit];

export function refusalFor(error: LockError): Answer {
  const headers = { ...error.headers, 'Content-Type': JSON_TYPE };
  return [JSON.stringify(bodyFor(error)), { status: error.status, headers }];
}

/** The part of a Binding that is the same for all handlers that take a Request and give a Response. */
export class FetchBinding {
  readonly request: GuardedRequest;
  readonly exchange: Exchange;
  /** Set if this guard copies the response. */
  protected copy: WebCapture | undefined;
  /** Set if the Response is all that shows when the response is done. */
  protected readonly webExchange: WebExchange | undefined;
  readonly #raw: Request;
  readonly #silenceMs: number;

  /** All guards of the request get the same `owner`. A server may offer a `connection` to watch. */
  constructor(raw: Request, owner: object, silenceMs: number, connection?: Exchange) {
    this.request = GuardedRequest.of(owner);
    this.exchange = connection ?? (this.webExchange = new WebExchange(raw));
    this.#raw = raw;
    this.#silenceMs = silenceMs;
  }

  loadBody(need: BodyNeed): Promise<void> {
    return loadBody(this.#raw, need);
  }

  capture(maxBytes: number, onWhole: () => void, before: HeaderMap = new Map()): ResponseCapture {
    this.webExchange?.watchUpload();
    return (this.copy = new WebCapture(before, maxBytes, onWhole));
  }

  refuse(error: LockError): Response {
    return this.answer(...refusalFor(error));
  }

  replay({ status, headers, body }: Replay): Response {
    // Over HTTP/2, a server may reset a request whose upload is unread, which would cut the replay off.
    if (!this.#raw.bodyUsed) this.#raw.body?.pipeTo(new WritableStream()).catch(() => {});
    // With a plain object, @hono/node-server omits the default Content-Type that the first response had.
    const fields = new Headers();
    for (const [name, value] of Object.entries(headers)) {
      if (value !== null) fields.set(name, asLine(value));
    }
    return this.answer(body.length > 0 ? new Uint8Array(body) : null, { status, headers: fields });
  }

  forward(error: LockError): never {
    throw error;
  }

  drop(): Response {
    return new Response(null, { status: NOBODY_LISTENS });
  }

  protected answer(...answer: Answer): Response {
    return new Response(...answer);
  }

  /**
   * Resolves with the Response to send in the place of the handler's. If its body is whole, Redis has
   * confirmed the release or the record by then.
   */
  protected async pass(response: Response): Promise<Response> {
    const observers: BodyObserver[] = [this.copy, this.webExchange].filter((each) => !!each);
    const sent = await followResponse(response, observers, this.#silenceMs);
    // A server may drop the body for HEAD without cancelling it.
    if (this.exchange.method === 'HEAD') await this.webExchange?.ended('complete');
    return sent;
  }

  /** Ends the exchange of a call that has no Response to follow. */
  protected async finish(hasFailed: boolean): Promise<void> {
    await this.webExchange?.ended(hasFailed ? 'broken' : 'complete');
  }
}
