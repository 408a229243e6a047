import type { Program } from "../../runtime/program.ts";

/** Never returns if this process was started as the supervisor or as a worker. */
export async function runRole(program: Program): Promise<void> {
  if (Deno.args[0] === "keeper") await (await import("./supervisor.ts")).runSupervisor(program);
  if (Deno.args[0] !== "engine") return;
  (await import("./worker.ts")).runWorker();
  // Its watchdog thread would keep the process alive.
  Deno.exit(0);
}
