import type { RunFallback } from '../action/action.js';
import type { LockError } from '../errors.js';
import type { RunLocked } from './admission.js';
import type { Binding } from './binding.js';
import { isAnswered, type Guard } from './guard.js';
import { RequestLock } from './request-lock.js';
import { RequestWork } from './request-work.js';

/**
 * The one path of every request through a guard. It resolves with what the binding returns, and
 * rejects with what the binding or the application's own functions throw.
 */
export async function serve<Subject, Fallback>(
  guard: Guard<Subject, Fallback>,
  binding: Binding<Subject, Fallback>,
): Promise<unknown> {
  const admission = await guard.admit(binding);
  switch (admission.step) {
    case 'run':
      return admission.held ? runLocked(guard, binding, admission) : runUnlocked(guard, binding);
    case 'fallback':
      return await runFallback(guard, binding, admission);
    case 'reject':
      return refuse(guard, binding, admission.error);
    case 'replay':
      return binding.replay(admission.response);
    case 'drop':
      // No handler will end this response, so the request's other locks must not wait for one.
      binding.exchange.expectNoEnd();
      return binding.drop?.();
  }
}

function runLocked<Subject, Fallback>(
  guard: Guard<Subject, Fallback>,
  binding: Binding<Subject, Fallback>,
  admission: RunLocked,
): unknown {
  const { request, exchange } = binding;
  const lock = new RequestLock(admission, request, exchange, guard.patience, admit(guard, binding));
  request.works.push(lock);
  binding.expose('lock', guard.engine.handleFor(admission.held));
  return lock.run(() => run(binding, true));
}

function runUnlocked<Subject, Fallback>(
  guard: Guard<Subject, Fallback>,
  binding: Binding<Subject, Fallback>,
): unknown {
  followWork(guard, binding);
  return run(binding, false);
}

function run(binding: Binding<unknown, never>, isLocked: boolean): unknown {
  const { request } = binding;
  request.isHeldBack = request.hasFallenBack = false;
  if (request.idempotency) binding.expose('idempotency', request.idempotency);
  return binding.run(isLocked);
}

/** Work without a lock is followed too, because a locker that closes waits for it. */
function followWork<Subject, Fallback>(
  guard: Guard<Subject, Fallback>,
  binding: Binding<Subject, Fallback>,
): void {
  const { request, exchange } = binding;
  // The exchange would never report the end of a response that is over already.
  if (exchange.isOver) return;
  request.works.push(new RequestWork(request, exchange, guard.patience, admit(guard, binding)));
}

/** Tells the locker that the request runs. Returns the function that tells it of the end. */
function admit({ engine }: Guard<never, unknown>, { request }: Binding<unknown>): () => void {
  request.visitTo(engine).admit();
  return () => request.workEnded();
}

async function runFallback<Subject, Fallback>(
  guard: Guard<Subject, Fallback>,
  binding: Binding<Subject, Fallback>,
  { fallback, error, failed }: RunFallback<Fallback>,
): Promise<unknown> {
  const { request } = binding;
  let handlerResult: unknown;
  const passOn = (): unknown => (handlerResult = run(binding, false));
  followWork(guard, binding);
  request.hasFallenBack = true;
  try {
    return await binding.fallback(fallback, error, passOn);
  } catch (cause) {
    // If the fallback passed the request on and the handler threw, the error is the handler's.
    await Promise.resolve(handlerResult).catch(() => Promise.reject(cause as Error));
    request.hasFallenBack = false;
    const busy = failed(cause);
    const needsAnswer = request.isHeldBack && !isAnswered(binding);
    return needsAnswer ? refuse(guard, binding, busy) : binding.drop?.();
  }
}

function refuse(
  guard: Guard<never, unknown>,
  binding: Binding<unknown>,
  error: LockError,
): unknown {
  const mayAnswer = !guard.forwardsErrors && !binding.exchange.hasBegun;
  return mayAnswer ? binding.refuse(error) : binding.forward(error);
}
