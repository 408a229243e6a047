/**
 * The supervisor process. SQLite cannot be interrupted here, so a query is stopped by killing the worker that runs it.
 * Starting the next worker takes run permission, which equals full access; the supervisor exists so that neither the
 * process that reads an agent's messages nor the one that runs its SQL has to hold that.
 */
import { readStdin } from "../../runtime/lines.ts";
import type { Program } from "../../runtime/program.ts";
import { keepOnly } from "../../runtime/sandbox.ts";
import { Pool } from "./pool.ts";
import { unframe } from "./protocol.ts";

export async function runSupervisor(program: Program): Promise<never> {
  keepOnly("run");
  const pools = new Map<number, Pool>();
  let env: Record<string, string> | undefined;
  const close = async (): Promise<never> => {
    await Promise.all([...pools.values()].map((pool) => pool.close()));
    Deno.exit(0);
  };
  // However the supervisor ends, it must not leave a query running with nobody to stop it.
  for (const signal of ["SIGINT", "SIGTERM"] as const) Deno.addSignalListener(signal, close);
  for (const fault of ["error", "unhandledrejection"]) {
    addEventListener(fault, (event) => {
      event.preventDefault();
      close();
    });
  }
  await readStdin((line) => {
    if (!env) return void (env = JSON.parse(line));
    const message = unframe(line);
    if (message.verb === "open") {
      pools.set(message.pool, new Pool(program, env, message.pool, JSON.parse(message.body)));
    } else pools.get(message.pool)!.fromGate(message, line);
  });
  return close();
}
