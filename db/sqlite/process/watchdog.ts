/** SQLite holds the worker's main thread, so a second thread has to notice what should end the process. */
export const MAX_WORKER_BYTES = 700_000_000;

/** Runs in that thread, from its source text, so it can use nothing else from this file. */
function watch(parent: number, maxBytes: number): void {
  const never = new Int32Array(new SharedArrayBuffer(4));
  while (Atomics.wait(never, 0, 0, 100)) {
    // With its supervisor gone, nobody would stop an endless query and release its lock.
    if (Deno.ppid !== parent) Deno.kill(Deno.pid, "SIGKILL");
    if (Deno.memoryUsage().rss > maxBytes) Deno.kill(Deno.pid, "SIGTERM");
  }
}

export function startWatchdog(parent: number): void {
  const source = `(${watch})(${parent}, ${MAX_WORKER_BYTES})`;
  new Worker(`data:text/javascript,${encodeURIComponent(source)}`, { type: "module" });
}
