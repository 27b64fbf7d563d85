// The one use of a private part of @hono/node-server, whose Response keeps its body as it was given.
// Reading `body` makes a stream of that, which changes how it is sent. On any other server, or if that
// part is gone, the public `body` serves.

/** The body as it was given, or undefined if the Response does not tell. */
export function givenBody(response: Response): unknown {
  const key = Object.getOwnPropertySymbols(response).find((each) => each.description === 'cache');
  return key && (Reflect.get(response, key) as unknown[])[1];
}

export function peekBody(response: Response): unknown {
  const given = givenBody(response);
  return given === undefined ? response.body : given;
}

/** Whether the server or some middleware has begun to read the body. */
export function isTaken(response: Response): boolean {
  return givenBody(response) === undefined && (response.bodyUsed || !!response.body?.locked);
}

/** That server replaces the global class, so `instanceof` misses the Response that `fetch` gives. */
export function isResponse(value: unknown): value is Response {
  return Object.prototype.toString.call(value) === '[object Response]';
}
