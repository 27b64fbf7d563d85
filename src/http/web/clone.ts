const clones = new WeakMap<object, object>();

/**
 * Some releases of Node, such as 20.19 and 22.14, cancel the body of the original when its clone is
 * collected as garbage. So this clone lives as long as that body.
 */
export function cloneOf<Message extends Request | Response>(original: Message): Message {
  const clone = original.clone() as Message;
  if (original.body) clones.set(original.body, clone);
  return clone;
}
