/** SQLite holds the worker's main thread, so a second thread has to notice what should end the process. */
export const MAX_WORKER_BYTES = 700_000_000;

/** The gate stops a job at its deadline. This much later the worker does, in case the gate is held up. */
const GRACE_SECONDS = 2;

/** Runs in that thread, from its source text, so it can use nothing else from this file. */
function watch(parent: number, maxBytes: number, deadline: BigInt64Array): void {
  const never = new Int32Array(new SharedArrayBuffer(4));
  while (Atomics.wait(never, 0, 0, 100)) {
    // With its supervisor gone, nobody would stop an endless query and release its lock.
    if (Deno.ppid !== parent || Date.now() > Atomics.load(deadline, 0)) Deno.kill(Deno.pid, "SIGKILL");
    if (Deno.memoryUsage().rss > maxBytes) Deno.kill(Deno.pid, "SIGTERM");
  }
}

/** Returns a function that sets how many seconds the process has left. */
export function startWatchdog(parent: number): (seconds: number) => void {
  const deadline = new BigInt64Array(new SharedArrayBuffer(8));
  const limitTo = (seconds: number): void => {
    const time = Math.min(Date.now() + (seconds + GRACE_SECONDS) * 1000, Number.MAX_SAFE_INTEGER);
    Atomics.store(deadline, 0, BigInt(Math.ceil(time)));
  };
  limitTo(Infinity);
  const source = `onmessage = ({ data }) => (${watch})(${parent}, ${MAX_WORKER_BYTES}, data)`;
  new Worker(`data:text/javascript,${encodeURIComponent(source)}`, { type: "module" }).postMessage(deadline);
  return limitTo;
}
