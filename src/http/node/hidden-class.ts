/**
 * Speed only. Express swaps the prototype of each request and response. V8 then gives each of them a
 * hidden class of its own, and builds another for every property that is added. Deleting a property,
 * and putting it back, moves the object to a class that they all share. Without this, a locked
 * Express request takes about 30% more CPU.
 */
export function shareHiddenClass(object: object, ownProperty: string): void {
  if (Object.getPrototypeOf(object) === object.constructor?.prototype) return;
  const descriptor = Object.getOwnPropertyDescriptor(object, ownProperty);
  if (!descriptor?.configurable) return;
  Reflect.deleteProperty(object, ownProperty);
  Object.defineProperty(object, ownProperty, descriptor);
}
