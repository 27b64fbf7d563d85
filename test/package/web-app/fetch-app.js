import * as reqlock from 'reqlock/fetch';
import { answer } from './answers.js';
import { guardsOf } from './guards.js';

const segment = (request, index) => new URL(request.url).pathname.split('/')[index];
const handler = (request) => answer(request, segment(request, 3));
const handlers = new Map(guardsOf(reqlock).map(([name, guard]) => [name, guard(handler)]));

/** Serves /fetch/<guard>/<kind of answer>. */
export function fetchApp(request, ...rest) {
  return handlers.get(segment(request, 2))(request, ...rest);
}
