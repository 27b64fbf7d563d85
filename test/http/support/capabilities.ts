/** What some frameworks have and others lack. A test that needs one is skipped where it is missing. */
export type Capability =
  | 'a route table'
  | 'mounted applications'
  /** Nest has decorators in their place, whose set-up test/nestjs covers. */
  | 'middleware functions'
  /** Fastify and Hono have routed a request before any hook or middleware runs. */
  | 'routing after middleware'
  /** test/fastify and test/hono cover the patterns and router options of their own. */
  | 'the path syntax of Express'
  /** On Nest, every refusal goes to the application's exception filters. */
  | 'refusals that are no exception'
  | 'next() in a fallback'
  | 'a body parser to mount'
  | 'a parser that can skip DELETE'
  /** Nest on Fastify refuses a body that it has no parser for. */
  | 'unparsed bodies'
  /** On Nest, guards come before `@Idempotent`. test/nestjs covers its pipes. */
  | 'middleware between a guard and its handler'
  /** Express has none, and Fastify takes it as an option of the application. */
  | 'HTTP/2 in the shared suite'
  /** On Hono, reqlock reads a body of any type. */
  | 'a body that it does not read itself'
  /** Fastify's parser refuses JSON of no bytes. */
  | 'empty JSON';

let running: { test: Mocha.Test; lacks: readonly Capability[] } | undefined;

/** Says what the framework of the suite that is being described lacks. */
export function declareLacks(lacks: readonly Capability[]) {
  beforeEach(function () {
    running = { test: this.currentTest!, lacks };
  });
}

/** Skips the running test if its framework lacks `capability`. */
export function needs(capability: Capability) {
  if (running!.lacks.includes(capability)) markAsLacking(capability, running!.test).skip();
}

/** The same for every test of the suite that is being described. */
export function allNeed(capability: Capability) {
  beforeEach(function () {
    if (!running!.lacks.includes(capability)) return;
    markAsLacking(capability, running!.test);
    this.skip();
  });
}

/** The report names what is missing. The root hook reads `lacks`, and lets this skip pass in CI. */
export function markAsLacking(capability: string, test: Mocha.Test) {
  return Object.assign(test, { lacks: capability, title: `${test.title} (lacks ${capability})` });
}
