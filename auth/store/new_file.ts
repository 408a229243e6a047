import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { randomId } from "../digest.ts";

/**
 * Makes a file that only its owner can open. `fill` is given an empty draft beside it, which takes the name once it is
 * whole and on disk. It never replaces a file, and a failure leaves nothing behind.
 */
export async function writeNewFile<T>(path: string, fill: (draft: string) => Promise<T>): Promise<T> {
  const taken = new Error(`${path} exists already, and is left as it is. Choose another name.`);
  const create = (name: string): void => {
    try {
      Deno.openSync(name, { write: true, createNew: true, mode: 0o600 }).close();
    } catch (error) {
      if (error instanceof Deno.errors.AlreadyExists) throw taken;
      throw new Error(`Cannot make a file in ${dirname(path)}: ${(error as Error).message.split(":")[0]}.`);
    }
  };
  if (existsSync(path)) throw taken;
  if (/-(journal|wal|shm)$/i.test(path)) throw new Error(`SQLite would take ${path} for its own. Choose another name.`);
  const draft = `${path}.${randomId("", 4)}.partial`;
  create(draft);
  try {
    const result = await fill(draft);
    flush(draft, { write: true });
    // Renaming would replace a file that has appeared meanwhile, so the name is claimed first.
    create(path);
    Deno.renameSync(draft, path);
    // Windows opens no folder.
    if (Deno.build.os !== "windows") flush(dirname(path), { read: true });
    return result;
  } finally {
    if (existsSync(draft)) Deno.removeSync(draft);
  }
}

function flush(path: string, options: Deno.OpenOptions): void {
  using file = Deno.openSync(path, options);
  file.syncSync();
}
