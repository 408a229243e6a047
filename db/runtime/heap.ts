function collect(): void {
  process.getBuiltinModule("node:v8").setFlagsFromString("--expose-gc");
  process.getBuiltinModule("node:vm").runInNewContext("gc")();
}

/**
 * Returns a function to call with the size of each piece of work. It collects garbage after every `budget` of them.
 *
 * Left alone, V8 lets a busy process grow by hundreds of megabytes, above all through SQLite statements, which cannot
 * be closed and whose size it does not see. Its own flags for this would slow every start by a third.
 */
export function collectEvery(budget: number): (size?: number) => void {
  let spent = 0;
  return (size = 1) => {
    if ((spent += size) < budget) return;
    spent = 0;
    collect();
  };
}
