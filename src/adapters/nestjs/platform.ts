// What the adapter uses of a request and a response, on the Express and the Fastify platform.
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { FastifyReply } from 'fastify';
import { NodeBinding } from '../../http/node/node-binding.js';
import type { Sources } from '../../keys/placeholder.js';
import { ReplyWatch } from '../fastify/reply-watch.js';

export interface NestRequest {
  /** Only Fastify wraps Node's request. */
  readonly raw?: { readonly user?: unknown };
  readonly originalUrl: string;
  readonly headers: unknown;
  readonly params: unknown;
  readonly query: unknown;
  readonly body: unknown;
  readonly user?: unknown;
}

export interface NestResponse {
  /** Only Fastify wraps Node's response. */
  readonly raw?: ServerResponse;
  header(name: string, value: unknown): unknown;
  getHeader(name: string): unknown;
  removeHeader(name: string): unknown;
}

export const sources: Sources<[NestRequest]> = {
  params: ([request]) => request.params,
  query: ([request]) => request.query,
  body: ([request]) => request.body,
  headers: ([request]) => request.headers,
  // On Fastify, Nest's middleware is given Node's request, and its guards are given Fastify's.
  user: ([request]) => request.user ?? request.raw?.user,
  state: ([request]) => request,
};

export function rawResponse(response: NestResponse): ServerResponse {
  return response.raw ?? (response as unknown as ServerResponse);
}

/** Follows a request's response in the way of its platform. */
export function watchResponse(request: NestRequest, response: NestResponse): NodeBinding {
  if (response.raw) return ReplyWatch.of(response as FastifyReply);
  return new NodeBinding(request as unknown as IncomingMessage, rawResponse(response));
}
