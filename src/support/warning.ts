/** Returns a function that emits a process warning at its first call, and at no later one. */
export function onceWarning(): (message: string) => void {
  let hasWarned = false;
  return (message) => {
    if (!hasWarned) process.emitWarning(message, 'ReqlockWarning');
    hasWarned = true;
  };
}
