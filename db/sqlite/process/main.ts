/**
 * Where the supervisor and its workers start when the program runs from source. Deno reads every file that an entry
 * point could ever import, so starting them from main.ts would cost each of them the whole program.
 */
import { runRole } from "./roles.ts";

await runRole({ executable: Deno.execPath(), entry: import.meta.url });
